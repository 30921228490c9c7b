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
        let calls_user = matches!(plan.node(), Node::Step { step, .. } if step.calls_user());
        let note = plan
            .note()
            .or(calls_user.then_some("calls Python, so the job leaves the fast path and runs on one thread"));
        format!("{number}. {line}{}", note.map(|note| format!("  [{note}]")).unwrap_or_default())
    });
    lines.collect::<Vec<_>>().join("\n")
}
