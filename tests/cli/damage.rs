//! A store that cannot be written, or whose files are damaged, costs no attempt in silence.

use crate::harness::Project;

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_any_call() {
    let mut project = Project::new();
    let probe = |number: usize| format!("prompt: say {number}, activates: [{}]", ["greeter", ""][number % 2]);
    let probes: Vec<_> = (0..16).map(probe).collect();
    project.tasks(&probes.iter().map(String::as_str).collect::<Vec<_>>());
    for (folder, command) in [
        ("experiments", "run t.eval.yaml -m a,b"),
        ("experiments", "decay greeter -p x -m a,b"),
        ("files", "run t.eval.yaml"),
        ("tunings", "tune t.eval.yaml"),
    ] {
        // Permissions do not stop root, but a file in the folder's place does.
        project.write(&format!(".caliper/{folder}"), "");
        project.caliper(command).exits(2).says(&format!("cannot write results to .caliper/{folder}"));
        assert_eq!((project.calls(), project.sh("find .caliper -name '*.j*'")), ((0, 0), String::new()));
        project.sh("rm -r .caliper");
    }
}
