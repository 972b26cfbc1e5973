//! What the tests of experiments share: a collection whose skills steer the stand-in.

use serde_json::Value;

use crate::harness::{Project, Ran, items};

pub const COMMIT: &str = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm edit";

impl Project {
    /// `skills/NAME` for each name, with a spec inside. Its one task passes if the skill's last line is `good`.
    pub fn collection(names: &[&str]) -> Self {
        let mut project = Self::new();
        project.sh("rm -r greeter farewell; git init -q");
        for name in names {
            project.member(name, "good");
        }
        project
    }

    pub fn member(&mut self, name: &str, last_line: &str) -> &mut Self {
        let prompt = format!("echo {name} >> $STATE/order; say $(tail -1 $HOME/.claude/skills/{name}/SKILL.md)");
        let spec = format!("skills: [.]\ntasks: [{{name: of {name}, prompt: '{prompt}', checks: [output: good]}}]\n");
        self.skill(&format!("skills/{name}"), last_line).write(&format!("skills/{name}/{name}.eval.yaml"), spec)
    }
}

impl Ran {
    /// Each run of an experiment, as `spec arm passed/total`.
    pub fn arms(&self) -> Vec<String> {
        let arm = |run: &Value| {
            let (success, [spec, arm]) =
                (&run["aggregate"]["success"], ["spec", "arm"].map(|key| run[key].as_str().unwrap()));
            format!("{spec} {arm} {}/{}", success["passed"], success["total"])
        };
        items(&self.json()["runs"]).iter().map(arm).collect()
    }
}
