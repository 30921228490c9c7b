//! A plan in words.

use crate::plan::{Node, Plan};

/// A line for each source and step, in running order. Two jobs with the same lines are the same job.
pub fn describe_job(plan: &Plan) -> Vec<String> {
    let line = |(index, (plan, inputs)): (usize, (Plan, Vec<usize>))| {
        let text = match plan.node() {
            Node::Source(source) => source.describe(),
            Node::Input(_) => "input".to_owned(),
            Node::Step { step, .. } => step.describe(),
        };
        if inputs.is_empty() || inputs == [index - 1] {
            return text;
        }
        format!("{text} of {}", inputs.iter().map(|input| (input + 1).to_string()).collect::<Vec<_>>().join(" and "))
    };
    plan.nodes().into_iter().enumerate().map(line).collect()
}

/// The numbered lines of [`describe_job`], with how each step will run.
pub fn explain(plan: &Plan) -> String {
    let lines = describe_job(plan).into_iter().zip(plan.nodes()).zip(1..).map(|((line, (plan, _)), number)| {
        let Node::Step { step, .. } = plan.node() else { return format!("{number}. {line}") };
        let mut notes = Vec::from_iter(step.store().map(|store| format!("store: {store}")));
        notes.extend(
            step.calls_user().then(|| "calls Python, so the job leaves the fast path and runs on one thread".into()),
        );
        if notes.is_empty() { format!("{number}. {line}") } else { format!("{number}. {line}  [{}]", notes.join("; ")) }
    });
    lines.collect::<Vec<_>>().join("\n")
}
