import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.util.function.SerializableFunction;

/**
 * Flink's side of streaming.py. It is given a CSV file and "DataStream" or "SQL", and prints its best time and the sums
 * as JSON. A run is timed from its first row to its last result, so planning and starting the cluster do not count.
 */
@SuppressWarnings("deprecation") // The old source interface is the shortest way to read from arrays.
public class FlinkTumble {
    static final int PARALLELISM = 2;
    static final int RUNS = 4;
    static final Map<String, String> SETTINGS = Map.of(
            "pipeline.object-reuse", "true",
            "table.local-time-zone", "UTC",
            "table.optimizer.agg-phase-strategy", "TWO_PHASE",
            "jobmanager.bind-host", "127.0.0.1",
            "jobmanager.rpc.address", "127.0.0.1",
            "taskmanager.bind-host", "127.0.0.1",
            "taskmanager.host", "127.0.0.1",
            "rest.bind-address", "127.0.0.1",
            "rest.address", "127.0.0.1");

    /** A key in the form that each API takes. */
    record Key(String text, StringData data) {}

    // The cluster runs in this JVM, so its tasks share these.
    static long[] times;
    static Key[] keys;
    static double[] money;
    static final Queue<Double> sums = new ConcurrentLinkedQueue<>();
    static final AtomicLong firstRow = new AtomicLong();
    static final AtomicLong lastResult = new AtomicLong();

    /** The tasks take rows in turn, like readers of a topic's partitions. */
    static class Orders<T> extends RichParallelSourceFunction<T> {
        private final SerializableFunction<Integer, T> row;

        Orders(SerializableFunction<Integer, T> row) {
            this.row = row;
        }

        @Override
        public void run(SourceContext<T> out) {
            firstRow.compareAndSet(0, System.nanoTime());
            int task = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
            for (int at = task; at < times.length; at += PARALLELISM) {
                out.collectWithTimestamp(row.apply(at), times[at]);
            }
        }

        @Override
        public void cancel() {}
    }

    static <T> DataStream<T> orders(
            StreamExecutionEnvironment env, TypeInformation<T> type, SerializableFunction<Integer, T> row) {
        return env.addSource(new Orders<>(row), type)
                .assignTimestampsAndWatermarks(WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofSeconds(5)));
    }

    static DataStream<Double> inDataStream(StreamExecutionEnvironment env) {
        TypeInformation<Tuple2<String, Double>> type = Types.TUPLE(Types.STRING, Types.DOUBLE);
        return orders(env, type, at -> Tuple2.of(keys[at].text(), money[at]))
                .keyBy(order -> order.f0, Types.STRING)
                .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
                .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1))
                .map(total -> total.f1);
    }

    static DataStream<Double> inSql(StreamExecutionEnvironment env) {
        var columns = DataTypes.ROW(
                DataTypes.FIELD("uid", DataTypes.STRING()), DataTypes.FIELD("money", DataTypes.DOUBLE()));
        TypeInformation<RowData> type = InternalTypeInfo.of(columns.getLogicalType());
        var schema = Schema.newBuilder()
                .columnByMetadata("ts", DataTypes.TIMESTAMP_LTZ(3), "rowtime")
                .watermark("ts", "SOURCE_WATERMARK()")
                .build();
        var tables = StreamTableEnvironment.create(env);
        var orders = orders(env, type, at -> GenericRowData.of(keys[at].data(), money[at]));
        tables.createTemporaryView("orders", orders, schema);
        var totals = tables.sqlQuery("""
                SELECT uid, window_start, SUM(money)
                FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' SECOND))
                GROUP BY uid, window_start, window_end""");
        return tables.toDataStream(totals).map(total -> (Double) total.getField(2));
    }

    static void load(Path file) throws Exception {
        var lines = Files.readAllLines(file);
        var known = new HashMap<String, Key>();
        times = new long[lines.size()];
        keys = new Key[lines.size()];
        money = new double[lines.size()];
        for (int at = 0; at < times.length; at++) {
            var fields = lines.get(at).split(",");
            times[at] = Long.parseLong(fields[0]);
            keys[at] = known.computeIfAbsent(fields[1], uid -> new Key(uid, StringData.fromBytes(uid.getBytes())));
            money[at] = Double.parseDouble(fields[2]);
        }
    }

    static double seconds(String api) throws Exception {
        sums.clear();
        firstRow.set(0);
        System.gc();
        var env = StreamExecutionEnvironment.createLocalEnvironment(PARALLELISM, Configuration.fromMap(SETTINGS));
        var totals = api.equals("SQL") ? inSql(env) : inDataStream(env);
        totals.map(total -> {
                    sums.add(total);
                    lastResult.set(System.nanoTime());
                    return total;
                })
                .sinkTo(new DiscardingSink<>());
        env.execute();
        return (lastResult.get() - firstRow.get()) / 1e9;
    }

    static void main(String[] args) throws Exception {
        load(Path.of(args[0]));
        double best = Double.POSITIVE_INFINITY;
        for (int run = 0; run < RUNS; run++) {
            best = Math.min(best, seconds(args[1]));
        }
        IO.println("[" + best + ", " + sums + "]");
    }
}
