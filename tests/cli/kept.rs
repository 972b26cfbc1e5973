//! The files that attempts make are kept with their run, until it is pruned.

use serde_json::{Value, json};

use crate::harness::{KEY, Project, column, items};

const PICTURE: &str = "data:image/png;base64,iVBOR";

fn kept(project: &Project) -> usize {
    project.path(".caliper/files").read_dir().map_or(0, Iterator::count)
}

fn file<'a>(files: &'a Value, path: &str) -> &'a Value {
    items(&files[0][0]).iter().find(|file| file["path"] == path).unwrap_or_else(|| panic!("no {path} in {files}"))
}

#[test]
fn a_file_is_kept_once_however_many_attempts_make_it() {
    let mut project = Project::new();
    project.documents().write("old.txt", "x").write("gone.txt", "x");
    let work = "cp $STATE/made/red.png .; cp red.png copy.png; echo more >> old.txt; rm gone.txt";
    let run = project.tasks(&[&format!("prompt: '{work}', files: [old.txt, gone.txt], assert: pass")]).run("--k 3");
    let files = run.each("changed_files");
    let changes = ["created; an image, 32×32", "changed", "created; an image, 32×32", "deleted"];
    assert_eq!(column(&files[0][2], "change"), json!(changes));
    assert_eq!(kept(&project), 2);
    let hash = file(&files, "red.png")["hash"].as_str().unwrap().replace("sha256:", "");
    project.sh(&format!("cmp ../bin/made/red.png .caliper/files/{hash}"));
    project.caliper("report t").prints("old.txt 3/3 6 B");
    project.caliper("report t --verbose").prints(&format!(".caliper/files/{hash}"));
}

#[test]
fn credentials_and_files_over_the_limits_are_not_kept() {
    let mut project = Project::new();
    project.documents().write("../bin/secret", "not for the run");
    let work = "cp $STATE/made/key.* .; echo $ANTHROPIC_API_KEY | gzip > key.gz; echo key: $ANTHROPIC_API_KEY > notes.txt; cat $STATE/made/red.png notes.txt > x.bin; \
                cp $STATE/secret .env; ln -s $STATE/secret link; \
                for n in 17 18 19 21; do dd if=/dev/null of=$n.bin bs=1048576 seek=$n; done 2>/dev/null";
    let files = project.tasks(&[&format!("prompt: '{work}', assert: pass")]).run("").exits(0).each("changed_files");
    for (path, why) in [
        ("key.docx", "it holds a credential"),
        ("key.zip", "it holds a credential"),
        ("key.gz", "it holds a credential"),
        ("x.bin", "it holds a credential"),
        (".env", "a file of that name may hold credentials"),
        ("link", "it is a link or a special file"),
        ("21.bin", "it is over the limit of 20 MiB for a file"),
        ("19.bin", "the attempt's files are over the limit of 50 MiB"),
    ] {
        assert_eq!([&file(&files, path)["not_kept"], &file(&files, path)["hash"]], [&json!(why), &json!(null)]);
    }
    assert_eq!(file(&files, "key.docx")["content"], "The key is [redacted]\n");
    assert_eq!(kept(&project), 3, "notes.txt, 17.bin and 18.bin");
    let saved = project.saved();
    assert!(saved.contains("key: [redacted]") && !saved.contains(KEY) && !saved.contains("not for the run"));
}

#[test]
fn changes_are_right_among_sixty_thousand_files() {
    let mut project = Project::new();
    // Links to one file are quick to make.
    project.write("many.py", "import os\nopen('0', 'w')\nfor n in range(1, 60000): os.link('0', str(n))");
    let task = "prompt: touch 00 99999 a z; rm 7, setup: python3 $CALIPER_SPEC_DIR/many.py, assert: pass";
    let files = project.tasks(&[task]).run("").exits(0).each("changed_files");
    assert_eq!(column(&files[0][0], "path"), json!(["00", "99999", "a", "z", "7"]));
}

#[test]
fn the_page_shows_pictures_and_text_and_runs_nothing() {
    let mut project = Project::new();
    let hostile = "<svg onload=alert(1)><script>alert(2)</script></svg>";
    project.documents().write("../bin/made/page.html", hostile).write("../bin/made/fake.png", hostile);
    project.write("../bin/made/\"><img src=x>.svg", hostile);
    project.tasks(&["prompt: 'cd $STATE/made; cp red.png report.xlsx page.html fake.png *.svg $OLDPWD', assert: pass"]);
    for flags in ["", "--control"] {
        let page = project.table(&format!("--k 1 --format html {flags}")).exits(0).out;
        assert!(page.contains(&format!("<img src=\"{PICTURE}")) && page.contains("The word is SECRET"));
        assert_eq!(page.matches("<img").count(), page.matches(PICTURE).count());
        assert_eq!(page.matches("href=\"data:").count(), page.matches("href=\"data:application/octet-stream;").count());
        assert!(page.contains("download=\"report.xlsx\"") && page.contains("download=\"page.html\""));
        assert!(!page.contains("<svg onload") && page.matches("<script").count() == 1);
    }
}

#[test]
fn shards_a_merge_and_a_regrade_carry_the_files_to_another_machine() {
    for flags in ["", "--control"] {
        let mut project = Project::new();
        project.documents().tasks(&["prompt: cp $STATE/made/red.png .; seq 9999 > long.txt; say good, expect: x"]);
        project.sh(&format!("caliper run t.eval.yaml -k 2 {flags} --shard 1/2 -o 1.json"));
        project.sh(&format!("caliper run t.eval.yaml -k 2 {flags} --shard 2/2 -f json > 2.json; rm -r .caliper"));
        project.caliper("merge 1.json 2.json -o all.json").exits(0);
        project.sh("rm 1.json 2.json");
        project.caliper("report all.json -f html").prints(PICTURE).prints("5000 5001");
        project.caliper(if flags.is_empty() { "regrade all.json" } else { "regrade t" }).exits(0);
        project.sh("rm all.json");
        project.caliper("report t -f html").prints(PICTURE).prints("5000 5001");
        project.sh("rm -r .caliper/files");
        project.caliper("report t -f html").exits(0).prints("kept where the run was made, and not here");
    }
}

#[test]
fn pruning_removes_old_runs_and_only_the_files_that_no_run_needs() {
    let mut project = Project::new();
    project.tasks(&["prompt: echo same > a; cp $STATE/own b, assert: pass"]);
    for (own, flags) in [("1", "--control"), ("2", ""), ("3", "")] {
        project.write("../bin/own", own).run(flags).exits(0);
    }
    project.caliper("prune").exits(2);
    project.caliper("prune --older-than 1").exits(0).prints("nothing to remove");
    project.caliper("prune --keep 1 --dry-run").exits(0).prints("Would remove 2 runs, 1 experiment and 1 kept file");
    assert_eq!(kept(&project), 4);
    project.caliper("prune t --keep 1").exits(0).prints("Removed 2 runs");
    assert_eq!(
        project.sh("cat .caliper/files/* | fold -w1 | sort | tr -d '\\n'"),
        "13aems",
        "the control is the latest of its arm"
    );
    project.caliper("report t -f html").never_says("not here");

    project.sh("for run in .caliper/results/t/*; do echo damaged >> $run; break; done");
    project.caliper("prune --keep 0").exits(0).prints("Removed 1 run, 0 experiments and 1 kept file");
}

#[test]
fn a_run_with_nothing_new_in_it_displaces_no_other() {
    let mut project = Project::new();
    project.tasks(&["prompt: test -e $STATE/out && fail 401 no; say good, expect: x"]).run("").exits(0);
    project.caliper("regrade t").exits(0);
    project.write("../bin/out", "").run("").exits(2);
    project.caliper("prune --keep 1").prints("nothing to remove");
}

#[test]
fn nothing_is_pruned_while_a_run_is_going() {
    let mut project = Project::new();
    project.tasks(&["prompt: echo > $STATE/began; await pruned, assert: pass"]);
    let run = project.start("run t.eval.yaml -k 1");
    project.await_state("began");
    project.caliper("prune --keep 0").exits(2).says("is still going");
    project.write("../bin/pruned", "").finish(run).exits(0);
}

#[test]
fn a_run_with_a_persons_labels_is_pruned_only_when_it_is_named() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, expect: x"]);
    let mut runs = Vec::new();
    for labeller in ["person", "model", "model"] {
        runs.push(format!("t@{}", project.run("").json()["run"]["id"].as_str().unwrap()));
        project.write("labels.yaml", format!("- {{task: a, attempt: 1, label: pass, by: {labeller}}}"));
        project.caliper("review t --labels labels.yaml").exits(0);
    }
    project.caliper("prune t --keep 1").exits(0).prints("Removed 1 run").prints(&format!("caliper prune {}", runs[0]));
    project.caliper(&format!("report {}", runs[0])).exits(0);
    project.caliper(&format!("prune t {}", runs[0])).exits(2).says("add --keep N");
    project.caliper(&format!("prune {}", runs[0])).exits(0).prints("Removed 1 run");
    assert_eq!(column(&project.caliper("list t -f json").json(), "run"), json!([runs[2][2..]]));
}

#[test]
fn a_file_that_was_edited_in_the_store_is_not_taken_for_the_attempts() {
    let mut project = Project::new();
    project.tasks(&["prompt: seq 9999 > long.txt; say good, expect: x"]).run("").exits(0);
    let path = project.sh("echo FORGED | tee .caliper/files/* >/dev/null; ls .caliper/files/*");
    for flags in ["--verbose", "-f html"] {
        let report = project.caliper(&format!("report t {flags}")).exits(0);
        report.prints("changed in the store since it was kept").never_says(&path).never_says("FORGED");
    }
    project.caliper("regrade t -o copy.json").exits(0);
    assert!(!project.read("../bin/question").contains("FORGED") && !project.read("copy.json").contains("kept_files"));

    project.run("").exits(0);
    project.sh(&format!("seq 9999 | cmp - {path}"));
    project.caliper("report t@previous --verbose").prints(&path);
}

#[test]
fn a_neighbours_redacted_text_is_still_read() {
    let mut project = Project::new();
    project.spec("skills: [greeter]", &["prompt: x, assert: pass"]);
    for word in ["Before", "After"] {
        project.skill("farewell", &format!("{word} {KEY}")).run("--neighbours all").exits(0);
    }
    let compare = |project: &Project| project.caliper("compare t@previous t --verbose").prints("-Before [redacted]");
    compare(&project);

    // The first release kept such a text under the hash of its original.
    let path = project.sh("ls .caliper/results/t/*Z.json | head -1");
    let mut run: Value = serde_json::from_str(&project.read(&path)).unwrap();
    let file = &mut run["skill_snapshots"][1]["files"]["SKILL.md"];
    let place = file["hash"].as_str().unwrap().replace("sha256:", ".caliper/files/");
    project.write(&place, file["content"].take().as_str().unwrap()).write(&path, run.to_string());
    compare(&project);
}

#[test]
fn no_link_out_of_the_workdir_is_followed() {
    let mut project = Project::new();
    project.write("../home/mine/a.txt", "not for the run").write("given/a.txt", "given");
    let mine = project.path("../home/mine").display().to_string();
    let checks =
        "checks: [{file: a.txt, matches: run}, {file: given/a.txt, matches: run}, {file: '**/*', matches: run}]";
    let links = format!("rm -r given; ln -s {mine} given; ln -s {mine}/a.txt .; ln -s {mine}/a.txt a.pdf");
    project.tasks(&[
        &format!("prompt: '{links}', files: [given], {checks}"),
        &format!("prompt: 'cd ..; rm -r work; ln -s {mine} work', {checks}"),
        &format!("prompt: '{links}; say good', files: [given], expect: Fine., render: 'ln -s {mine}/a.txt b.txt'"),
        &format!("prompt: 'echo run > b; ln -s b a.txt; mkdir c; cp b c/a.txt; ln -s c given', {checks}"),
    ]);
    let run = project.run("").exits(0).outcomes("task_fail | task_fail | pass | pass");
    assert!(!(run.both() + &project.saved() + &project.read("../bin/question")).contains("not for the run"));
    assert_eq!(project.read("../home/mine/a.txt"), "not for the run");
}
