//! Whatever login works in the user's shell works under caliper, on the same model and the same bill.

use serde_json::json;

use super::provider::error;
use crate::harness::{KEY, Project};

const TASK: &str = "prompt: Hi, checks: [output: ok]";

pub fn the_users_provider_and_key_are_used(backend: &str) {
    let mut project = Project::real();
    let run = |project: &Project| project.run(&format!("--model {backend}")).exits(2).says("not logged in");
    run(project.spec("", &[TASK]));

    let provider = project.log_in(backend);
    provider.reply(json!([error(401, "no", 99)]));
    run(&project).outcomes("infra_error");
    let requests = provider.model_requests().concat();
    assert!(requests.contains(KEY) && !requests.contains("intruder") && !project.saved().contains(KEY));
}
