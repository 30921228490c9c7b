//! Parquet files as a source.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow_select::take::take;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::kind::Kind;
use super::paths::replaced;
use super::{Decoded, Divisible, Extent, Paths, Poll, Reader, Request, Section, Source, convert, hive, widest};
use crate::bail;
use crate::error::{Error, Result, in_file};
use crate::flow::{Origin, State, Trait, Usage, batch_of};

/// Each morsel decodes its row group's dictionaries again, so a group is split only when it is very large, or last.
const MAX_ROWS: usize = 1 << 20;
const FEWEST_ROWS: usize = 1 << 16;
const MAX_CELLS: usize = 8 << 20;

pub struct Parquet(pub Paths);

impl Source for Parquet {
    fn name(&self) -> String {
        self.0.name()
    }

    fn describe(&self) -> String {
        format!("read_parquet({:?})", self.0.name())
    }

    fn extent(&self) -> Extent {
        Extent::Stored
    }

    fn schema(&self) -> Result<Option<SchemaRef>> {
        Ok(Some(
            Schema::new(
                columns(&self.0.partitioned_files()?)?.fields().iter().map(|field| any_case(field)).collect::<Vec<_>>(),
            )
            .into(),
        ))
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Reader>> {
        let mut reader = self.reader(request)?;
        request.position.map(|state| reader.restore(state)).transpose()?;
        Ok(Box::new(reader))
    }

    fn divisible(&self) -> Option<&dyn Divisible> {
        Some(self)
    }
}

impl Divisible for Parquet {
    fn sections(&self) -> Result<Vec<Section>> {
        let mut sections = Vec::new();
        for file in self.0.partitioned_files()? {
            let footer = footer(&file)?;
            for (rows, group) in row_groups(&footer).zip(footer.metadata().row_groups()) {
                sections.push(Section { file: file.clone(), rows, bytes: group.total_byte_size().max(0) as u64 });
            }
        }
        Ok(sections)
    }

    fn open_sections(&self, request: &Request, sections: &[Section]) -> Result<Box<dyn Reader>> {
        let files = sections.chunk_by(|a, b| a.file == b.file);
        let waiting = files.map(|same| (same[0].file.clone(), same[0].rows.start..same[same.len() - 1].rows.end));
        Ok(Box::new(ParquetReader { waiting: waiting.collect(), ..self.reader(request)? }))
    }
}

impl Parquet {
    fn reader(&self, request: &Request) -> Result<ParquetReader> {
        let files = self.0.partitioned_files()?;
        let all = columns(&files)?;
        let wanted = |field: &Arc<Field>| match (request.needs.usage(field.name())?, field.data_type()) {
            // The engine maps a dictionary's keys once, and Parquet mostly stores keys in one.
            (Usage::Key, text @ (DataType::Utf8 | DataType::LargeUtf8)) if !request.needs.all => {
                Some(any_case(field).with_data_type(DataType::Dictionary(DataType::Int32.into(), text.clone().into())))
            }
            _ => Some(any_case(field)),
        };
        let schema = Arc::new(Schema::new(all.fields().iter().filter_map(wanted).collect::<Vec<_>>()));
        let step =
            MAX_ROWS.min(MAX_CELLS / schema.fields().len().max(1)).min(request.morsel_rows.saturating_pow(2)).max(1);
        let waiting = files.into_iter().map(|file| (file, 0..usize::MAX)).collect();
        Ok(ParquetReader { schema, step, threads: request.threads.max(1), waiting, begun: Vec::new(), current: None })
    }
}

fn any_case(field: &Field) -> Field {
    Trait::AnyCase.give(field.clone().with_nullable(true))
}

/// Runs the Parquet library on `path`. Damage makes it fail, and now and then panic.
fn guarded<T>(path: &Path, work: impl FnOnce(File) -> parquet::errors::Result<T>) -> Result<T> {
    let file = File::open(path).map_err(in_file(path))?;
    let why = match catch_unwind(AssertUnwindSafe(|| work(file))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its contents make no sense".into(),
    };
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut head)).map_err(in_file(path))?;
    Kind::Parquet.require(path, &head)?;
    bail!(Data, "{} cannot be read as Parquet ({why}); if it is cut short or damaged, write it again", path.display())
}

fn footer(path: &Path) -> Result<ArrowReaderMetadata> {
    guarded(path, |file| {
        let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        // Spark's INT96 counts microseconds, and reaches years that would wrap around in nanoseconds.
        let columns = stored.parquet_schema().root_schema().get_fields();
        let fields = stored.schema().fields().iter().zip(columns).map(|(field, column)| match field.data_type() {
            DataType::Timestamp(_, zone) if column.get_physical_type() == Type::INT96 => Arc::new(
                field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
            ),
            _ => field.clone(),
        });
        let schema = Schema::new(fields.collect::<Vec<_>>());
        if schema.fields() == stored.schema().fields() {
            return Ok(stored);
        }
        ArrowReaderMetadata::try_new(stored.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
    })
}

/// The columns of all files and their folders, in types that hold every value. A later file that is damaged fails in
/// its turn.
fn columns(files: &[PathBuf]) -> Result<Schema> {
    let first = footer(&files[0])?.schema().as_ref().clone();
    let later = files[1..].iter().flat_map(|path| footer(path));
    let stored = later.fold(first, |known, next| extended(&widest(&known, next.schema()), next.schema()));
    Ok(extended(&stored, &Schema::new(hive::fields(files))))
}

/// `known`, followed by the columns that only `other` has.
fn extended(known: &Schema, other: &Schema) -> Schema {
    let new = other.fields().iter().filter(|field| known.fields().find(field.name()).is_none());
    Schema::new(known.fields().iter().chain(new).cloned().collect::<Vec<_>>())
}

/// `batch`, of the file at `path`, with the columns of `schema`. One that it lacks comes from a folder's name, or is null.
fn completed(batch: &RecordBatch, path: &Path, schema: &SchemaRef) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let column = |field: &Arc<Field>| match batch.column_by_name(field.name()) {
        Some(array) if array.data_type() == field.data_type() => Ok(array.clone()),
        Some(array) => convert(array, field, false),
        None if let Some(value) = hive::value(path, field.name()) => {
            let one: ArrayRef = Arc::new(StringArray::from(vec![value]));
            Ok(take(&convert(&one, field, true)?, &UInt32Array::from(vec![0; rows]), None)?)
        }
        None => Ok(new_null_array(field.data_type(), rows)),
    };
    batch_of(schema.clone(), schema.fields().iter().map(column).collect::<Result<_>>()?, rows)
}

fn row_groups(footer: &ArrowReaderMetadata) -> impl Iterator<Item = Range<usize>> {
    footer.metadata().row_groups().iter().scan(0_usize, |end, group| {
        let start = *end;
        *end = start.saturating_add(group.num_rows().max(0) as usize);
        Some(start..*end)
    })
}

struct ParquetReader {
    schema: SchemaRef,
    step: usize,
    threads: usize,
    /// Each file with the rows to read of it, which end with a row group.
    waiting: VecDeque<(PathBuf, Range<usize>)>,
    /// The files opened so far, each with a checksum of its footer.
    begun: Vec<(PathBuf, u32)>,
    current: Option<Open>,
}

struct Open {
    footer: ArrowReaderMetadata,
    columns: ProjectionMask,
    /// Where each row group ends.
    ends: Vec<usize>,
    done: usize,
}

/// Sums up what a footer says of each column of each row group.
fn fingerprint(footer: &ArrowReaderMetadata) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    for chunk in footer.metadata().row_groups().iter().flat_map(|group| group.columns()) {
        checksum.update(&[chunk.num_values().to_le_bytes(), chunk.compressed_size().to_le_bytes()].concat());
        let bounds = chunk.statistics().map(|known| [known.min_bytes_opt(), known.max_bytes_opt()]);
        bounds.into_iter().flatten().flatten().for_each(|bound| checksum.update(bound));
    }
    checksum.finalize()
}

impl ParquetReader {
    fn begin(&mut self, path: PathBuf, rows: Range<usize>) -> Result<()> {
        let stored = footer(&path)?;
        let mut fields: Vec<_> = stored.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
        let mut places = Vec::new();
        for wanted in self.schema.fields() {
            let Some(place) = fields.iter().position(|field| field.name() == wanted.name()) else {
                let name = wanted.name();
                if let Some(own) = fields.iter().map(Field::name).find(|own| own.to_lowercase() == name.to_lowercase())
                {
                    bail!(Data, "{} has '{own}' where others have '{name}'; spell them alike", path.display());
                }
                continue;
            };
            if matches!(wanted.data_type(), DataType::Dictionary(_, values) if **values == *fields[place].data_type()) {
                fields[place].set_data_type(wanted.data_type().clone());
            }
            places.push(place);
        }
        let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
        let footer = ArrowReaderMetadata::try_new(stored.metadata().clone(), options).unwrap_or(stored);
        let ends = row_groups(&footer).map(|group| group.end).take_while(|&end| end <= rows.end).collect();
        self.begun.push((path, fingerprint(&footer)));
        self.current = Some(Open {
            columns: ProjectionMask::roots(footer.parquet_schema(), places),
            footer,
            ends,
            done: rows.start,
        });
        Ok(())
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.begun = state.get("begun")?;
        self.waiting.retain(|(path, _)| self.begun.iter().all(|(begun, _)| begun != path));
        for (path, checksum) in self.begun.iter().filter(|(path, _)| path.exists()) {
            if footer(path).ok().is_none_or(|footer| fingerprint(&footer) != *checksum) {
                return Err(replaced(path));
            }
        }
        match self.begun.pop() {
            Some((path, _)) if !path.exists() => Err(replaced(&path)),
            Some((path, _)) => self.begin(path, state.get("done")?..usize::MAX),
            None => Ok(()),
        }
    }
}

impl Reader for ParquetReader {
    fn schema(&self) -> Option<SchemaRef> {
        Some(self.schema.clone())
    }

    fn poll(&mut self, _patience: Duration) -> Result<Poll> {
        let open = loop {
            match &mut self.current {
                Some(open) if open.ends.last().is_some_and(|&end| open.done < end) => break open,
                _ if let Some((path, rows)) = self.waiting.pop_front() => self.begin(path, rows)?,
                _ => return Ok(Poll::Ended),
            }
        };
        let (before, group) = (open.done, open.ends.partition_point(|&end| end <= open.done));
        let skip = before - group.checked_sub(1).map_or(0, |earlier| open.ends[earlier]);
        // The last row group is shared among the threads that would have nothing else to do.
        let is_last = self.waiting.is_empty() && group + 1 == open.ends.len();
        let takers = if is_last { self.threads - group % self.threads } else { 1 };
        let share = (open.ends[group] - before + skip).div_ceil(takers);
        let rows = self.step.min(share.max(FEWEST_ROWS)).min(open.ends[group] - before);
        open.done += rows;
        let (footer, columns, schema) = (open.footer.clone(), open.columns.clone(), self.schema.clone());
        let path = self.begun[self.begun.len() - 1].0.clone();
        Ok(Poll::Ready(Box::new(move || {
            let batch = guarded(&path, |file| {
                let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer).with_projection(columns);
                let builder = builder.with_row_groups(vec![group]).with_batch_size(rows);
                let builder = if skip > 0 { builder.with_offset(skip).with_limit(rows) } else { builder };
                let batch: Option<RecordBatch> = builder.build()?.next().transpose()?;
                let short = || parquet::errors::ParquetError::EOF("rows are missing".into());
                batch.filter(|batch| batch.num_rows() == rows).ok_or_else(short)
            })?;
            let batch = completed(&batch, &path, &schema)
                .map_err(|error| Error::Data(format!("{}: {error}", path.display())))?;
            Ok(Decoded::whole(batch, Origin::rows(path.to_string_lossy(), before as u64)))
        })))
    }

    fn position(&self) -> Result<State> {
        let mut state = State::default();
        state.set("begun", &self.begun)?;
        state.set("done", &self.current.as_ref().map_or(0, |open| open.done))?;
        Ok(state)
    }

    fn progress(&self) -> Option<f64> {
        let left =
            self.current.as_ref().and_then(|open| Some(1.0 - open.done as f64 / (*open.ends.last()?).max(1) as f64));
        Some((self.begun.len() as f64 - left.unwrap_or(0.0)) / (self.begun.len() + self.waiting.len()) as f64)
    }
}
