//! What `regrade` spends. Each verdict of the stand-in costs a cent, and takes 100 tokens.

use serde_json::json;

use crate::harness::Project;

/// A project with six judged attempts at `t`, and a run of `decay` with six probes.
fn judged() -> Project {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, expect: x"]).run("--k 6").exits(0);
    project.write("plan.json", json!({ "rubric": ["Is good"], "follow_ups": ["say good"] }).to_string());
    project.caliper("decay greeter --plan plan.json -p 'load greeter; say good' --probes 1,2 -k 3").exits(0);
    project.calls();
    project
}

#[test]
fn every_kind_of_regrade_stops_at_its_ceiling() {
    let project = judged();
    for run in ["t --audit", "t", "t --judge-model a,b", "greeter.decay"] {
        for ceiling in ["--max-cost 0.045", "--max-tokens 450"] {
            project.caliper(&format!("regrade {run} {ceiling}")).exits(2).says("the budget is exhausted");
            assert_eq!(project.calls(), (0, 4), "{run} {ceiling}");
        }
    }
    project.caliper("regrade t --max-cost 0").exits(1).says("must be above 0");
}

#[test]
fn a_regrade_that_met_its_ceiling_is_finished_by_resuming() {
    let project = judged();
    project.caliper("regrade t --max-cost 0.045").exits(2);
    project.run("--resume").exits(0).outcomes("pass pass pass pass pass pass");
    assert_eq!(project.calls(), (0, 6));
}

#[test]
fn a_dry_run_counts_the_calls_that_the_regrade_then_makes() {
    let project = judged();
    for (run, calls, cents) in [
        ("t --audit", 14, Some(14.0)),
        ("t", 6, Some(6.0)),
        ("greeter.decay", 6, Some(6.0)),
        ("t --judge-model a,b", 12, None),
    ] {
        let saved = project.sh("ls .caliper/results/*");
        let forecast = project.caliper(&format!("regrade {run} --dry-run -f json")).exits(0).json();
        assert_eq!([&forecast["calls"], &forecast["tokens"]], [calls, 100 * calls]);
        assert_eq!(forecast["cost_usd"].as_f64().map(|cost| (100.0 * cost).round()), cents);
        assert_eq!((project.calls(), project.sh("ls .caliper/results/*")), ((0, 0), saved));
        project.caliper(&format!("regrade {run}")).exits(0);
        assert_eq!(project.calls(), (0, calls));
    }
}
