//! The examples for Slurm and Kubernetes, on those programs. `tests/check-cluster` installs them, and runs these.

use std::fs::File;

use serde_json::{Value, json};

use crate::harness::{Project, Server, column, each, eventually, items, repo};

/// Starts a server whose `command` is a line for the shell.
fn serve(project: &Project, command: &str) -> Server {
    assert!(std::env::var_os("HAS_OWN_NETWORK").is_some(), "run this test through tests/check-cluster");
    let log = File::create(project.path(&format!("../{}.log", command.split(' ').next().unwrap()))).unwrap();
    let mut shell = project.command("sh");
    shell.args(["-c", &format!("exec {command}")]).current_dir(project.path("../"));
    Server(shell.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
}

fn until(project: &Project, condition: &str) {
    eventually(condition, || project.sh(&format!("sleep 0.2; ({condition}) >/dev/null 2>&1 || echo no")).is_empty());
}

/// One node that runs four jobs at once, and starts a requeued job again after a few seconds.
fn start_slurm(project: &mut Project) -> [Server; 2] {
    let (folder, host) = (project.write("../slurm/empty", "").path("../slurm"), project.sh("hostname -s"));
    let folder = folder.display();
    let config = format!(
        "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmUser=root\nMailProg=/bin/true
        AuthType=auth/none\nCredType=cred/none\nAuthInfo=cred_expire=5
        ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nSelectType=select/cons_tres\nSelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides\nSchedulerParameters=sched_interval=1
        StateSaveLocation={folder}\nSlurmdSpoolDir={folder}\nSlurmctldPidFile={folder}/c.pid\nSlurmdPidFile={folder}/d.pid
        NodeName={host} NodeAddr=127.0.0.1 CPUs=4\nPartitionName=all Nodes={host} Default=YES\n"
    );
    project.write("../slurm/slurm.conf", config).env("SLURM_CONF", &format!("{folder}/slurm.conf"));
    let servers = [serve(project, "slurmctld -D"), serve(project, "slurmd -D")];
    until(project, "sinfo --noheader --format %t | grep -x idle");
    servers
}

/// What must be the same however the attempts were dealt out.
fn results(experiment: &Value) -> Value {
    let of_run = |run: &Value| {
        let (spec, arm, run) = (&run["spec"], &run["arm"], &run["results"]);
        let figures = ["success", "activation"].map(|board| &run["aggregate"][board]);
        let attempts = ["attempt", "outcome", "activated", "output"].map(|field| each(run, field));
        json!([spec, arm, figures, attempts])
    };
    let comparisons = ["verdict", "success_delta", "p_value"].map(|key| column(&experiment["comparisons"], key));
    json!([items(&experiment["runs"]).iter().map(of_run).collect::<Value>(), comparisons])
}

#[test]
#[ignore = "run it through tests/check-cluster"]
fn four_shards_on_slurm_give_the_whole_result_although_one_is_killed() {
    let mut project = Project::real();
    // The waits leave time to kill a shard in the middle of its work.
    project.copy("examples/collection").script("").sh(r"sed -i 's/steps: \[/&wait: 1, /' script.yaml");
    let _servers = start_slurm(&mut project);
    let flags = "\"$PWD/skills\" --neighbours all --control --k 4 --rehearse --script \"$PWD/script.yaml\"";
    let requests =
        |project: &Project| project.sh("wc -l < requests.jsonl; : > requests.jsonl").parse::<usize>().unwrap();
    project.sh(&format!("caliper run {flags} --output whole.json"));
    let of_the_whole = requests(&project);

    let job = project
        .sh(&format!("sbatch --parsable '{}' {flags} --workers 1", repo("examples/ci/slurm-array.sh").display()));
    let log = format!("slurm-{job}_2.out");
    until(&project, &format!("grep '^\\[3/' {log}"));
    // `scancel` would send SIGTERM first, and so let the shard save its run.
    let id = project.sh(&format!("squeue --noheader --format %A --jobs {job}_2"));
    project.sh(&format!("kill -9 $(scontrol listpids {id} | awk '$4 == 0 {{print $1}}')"));
    until(&project, &format!("! squeue --noheader --jobs {job}_2 | grep ."));
    assert!(!project.path(&format!("results-{job}/2/shard.json")).exists(), "the shard had already ended");
    let finished = project.sh(&format!("grep -c '^\\[' {log}")).parse::<usize>().unwrap();
    project.sh(&format!("scontrol requeue {job}_2"));
    let merge = format!("caliper merge results-{job}/*/shard.json --output merged.json");
    project.sh(&format!("sbatch --dependency afterany:{job} --wrap '{merge}'"));
    until(&project, "! squeue --noheader | grep .");

    let [whole, merged] = ["whole.json", "merged.json"].map(|file| serde_json::from_str(&project.read(file)).unwrap());
    assert_eq!(results(&merged), results(&whole));
    assert!(project.read(&log).contains("resuming"), "{}", project.read(&log));
    // Only the calls that were under way are made again: an attempt of at most two requests, and a verdict.
    let repeated = requests(&project) - of_the_whole;
    eprintln!("{of_the_whole} requests unsharded; killed after {finished} attempts; {repeated} requests repeated");
    assert!(repeated <= 3);
}

/// An API server and the controller of Jobs. There is no node, so no container runs.
fn start_kubernetes(project: &mut Project) -> [Server; 3] {
    let user = json!({ "name": "u", "user": { "token": "dummy-token" } });
    let cluster =
        json!({ "name": "c", "cluster": { "server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": true } });
    let context = json!({ "name": "x", "context": { "cluster": "c", "user": "u" } });
    let config = json!({ "users": [user], "clusters": [cluster], "contexts": [context], "current-context": "x" });
    project
        .write("../home/.kube/config", config.to_string())
        .write("../tokens.csv", "dummy-token,u,1,system:masters\n");
    for tool in ["etcd", "kubectl", "kube-apiserver", "kube-controller-manager"] {
        project.link(&format!("../bin/{tool}"), &which::which(tool).unwrap().display().to_string());
    }
    project.sh("openssl genrsa -out ../accounts.key 2048");
    let etcd = serve(project, "etcd");
    let api = serve(
        project,
        "kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --token-auth-file tokens.csv \
         --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
         --service-account-issuer https://example.invalid --service-account-key-file accounts.key \
         --service-account-signing-key-file accounts.key",
    );
    until(project, "kubectl get --raw /readyz");
    let controllers = "--controllers job,serviceaccount --leader-elect=false --secure-port 0";
    [serve(project, &format!("kube-controller-manager --kubeconfig ~/.kube/config {controllers}")), api, etcd]
}

/// Does a node's work for the pod of this `index`: runs its command with the project as its file system, and reports
/// the `phase` in which it ended.
fn run_pod(project: &Project, index: usize, phase: &str) {
    let pending = format!(
        "kubectl get pods --field-selector status.phase=Pending -l batch.kubernetes.io/job-completion-index={index}"
    );
    until(project, &format!("{pending} -o name | grep ."));
    let pods: Value = serde_json::from_str(&project.sh(&format!("{pending} -o json"))).unwrap();
    let (name, container) =
        (pods["items"][0]["metadata"]["name"].as_str().unwrap(), &pods["items"][0]["spec"]["containers"][0]);
    assert!(items(&column(&container["env"], "name")).contains(&json!("JOB_COMPLETION_INDEX")));

    let words = items(&container["command"]).iter().chain(items(&container["args"]));
    let eval = format!(" {}/", project.folder.display());
    let words: Vec<_> = words.map(|word| word.as_str().unwrap().replace(" /eval/", &eval)).collect();
    let mut command = project.command(&words[0]);
    command.args(&words[1..]).env("JOB_COMPLETION_INDEX", index.to_string());
    let child = command.current_dir(project.path(&format!("..{}", container["workingDir"].as_str().unwrap()))).spawn();
    project.finish(child.unwrap()).exits(0);
    let status = json!({ "status": { "phase": phase } });
    project.sh(&format!("kubectl patch pod {name} --subresource status --type merge --patch '{status}'"));
}

#[test]
#[ignore = "run it through tests/check-cluster"]
fn kubernetes_accepts_the_job_and_a_replaced_pod_pays_nothing_again() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: say good, checks: [output: good]"])
        .sh("mv t.eval.yaml my-skill.eval.yaml; mkdir ../results");
    let _servers = start_kubernetes(&mut project);
    let manifest = std::fs::read_to_string(repo("examples/ci/kubernetes-job.yaml")).unwrap();
    project.write("job.yaml", &manifest).write("wrong.yaml", manifest.replace("workingDir", "workDir"));
    assert!(project.sh("! kubectl apply --validate=strict -f wrong.yaml 2>&1").contains("unknown field"));
    project.sh("kubectl apply --validate=strict --warnings-as-errors -f job.yaml");

    run_pod(&project, 1, "Failed");
    (0..4).for_each(|index| run_pod(&project, index, "Succeeded"));
    project.sh("kubectl wait --for condition=Complete job/skill-eval");
    assert_eq!(project.calls().0, 20);
    project.sh("caliper merge ../results/*/shard.json --output run.json");
    assert_eq!(project.caliper("report run.json -f json").json()["aggregate"]["success"]["passed"], 20);
}
