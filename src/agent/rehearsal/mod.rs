//! The scripted model, served on loopback.
//!
//! Each conversation gets an address of its own, an [`Endpoint`], and is told each prompt before the
//! agent is. So the server never has to work out from a request whose it is or how far it has got.

mod script;
mod step;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{self, DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use script::Instructions;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::agent::backend::{Action, Backend, Role};
use crate::base::{Blamed, Result};
use crate::input::plugin;
use crate::input::rules::Rules;
use crate::input::skill::{SKILL_FILE, Skill};
use crate::sys::sandbox::View;
use crate::sys::workspace::Workspace;
pub use script::Script;
use script::Usage;
use step::{Failure, ScriptStep};
use wire::{Move, Protocol};

/// What a script's rules can depend on, besides the prompt.
#[derive(Clone, Debug, Default)]
pub struct TurnInfo {
    pub attempt: u32,
    pub turn: u32,
    pub retries: u32,
    /// For a judge: its place in the panel, from 1.
    pub judge: u32,
    /// The agent's answer that a judge is grading, or that a simulated user is replying to.
    pub answer: String,
}

type Endpoints = Mutex<HashMap<String, Weak<Endpoint>>>;

pub struct ScriptedModel {
    pub script: Arc<Script>,
    pub script_path: Option<PathBuf>,
    url: String,
    endpoints: Arc<Endpoints>,
    record: Option<Arc<File>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ScriptedModel {
    /// Serves until the runtime ends. With no script, the model does nothing.
    pub async fn open(script_path: Option<&Path>) -> Result<Self> {
        let script = Arc::new(script_path.map(Script::read).transpose()?.unwrap_or_default());
        let record = script.record.as_ref().zip(script_path).map(|(name, script)| script.with_file_name("").join(name));
        let append = |path: PathBuf| File::options().create(true).append(true).open(&path).bad_input(path.display());
        let record = record.map(append).transpose()?.map(Arc::new);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.cannot("listen on loopback")?;
        let url = format!("http://{}", listener.local_addr().cannot("listen on loopback")?);
        let endpoints = Arc::new(Endpoints::default());
        let routes = Router::new().route("/{endpoint}/{*path}", post(serve)).layer(DefaultBodyLimit::disable());
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        tokio::spawn(axum::serve(listener, routes.with_state(Arc::clone(&endpoints))).into_future());
        Ok(Self { script, script_path: script_path.map(crate::base::host::real), url, endpoints, record })
    }

    /// `servers` has the full name of each MCP server, and the name that the CLI is given for it.
    pub fn endpoint(
        &self,
        backend: &'static dyn Backend,
        role: Role,
        skills: &[Skill],
        rules: Option<&Rules>,
        servers: Vec<(String, String)>,
        workspace: &Workspace,
    ) -> Arc<Endpoint> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let endpoint = Arc::new(Endpoint {
            url: format!("{}/{id}", self.url),
            script: Arc::clone(&self.script),
            backend,
            schema: if let Role::Grader(schema) = role { Some(schema.clone()) } else { None },
            skills: skills.to_vec(),
            rules: rules.cloned(),
            servers,
            home: workspace.seen_home(),
            work: workspace.seen_work(),
            view: workspace.view.clone(),
            record: self.record.clone(),
            steps: Mutex::default(),
            first_request: Mutex::default(),
            heard: watch::Sender::new(false),
        });
        let mut endpoints = lock(&self.endpoints);
        endpoints.retain(|_, endpoint| endpoint.strong_count() > 0);
        endpoints.insert(id, Arc::downgrade(&endpoint));
        endpoint
    }
}

/// The scripted side of one conversation.
pub struct Endpoint {
    pub url: String,
    script: Arc<Script>,
    backend: &'static dyn Backend,
    schema: Option<Value>,
    skills: Vec<Skill>,
    rules: Option<Rules>,
    servers: Vec<(String, String)>,
    home: PathBuf,
    work: PathBuf,
    view: View,
    record: Option<Arc<File>>,
    steps: Mutex<VecDeque<ScriptStep>>,
    first_request: Mutex<Option<Value>>,
    /// Whether a request has come since the last prompt was lined up.
    heard: watch::Sender<bool>,
}

impl Endpoint {
    /// Lines up the replies to `prompt`.
    pub fn expect(&self, prompt: &str, info: &TurnInfo) {
        self.heard.send_replace(false);
        *lock(&self.steps) = VecDeque::from(match &self.schema {
            Some(_) if self.role() == "user" => self.script.for_user(info),
            Some(schema) if self.role() == "rewriter" => self.script.for_rewriter(prompt, info, schema),
            Some(_) if self.role() == "coverage" => self.script.for_coverage(prompt),
            Some(schema) if self.role() == "drafter" => self.script.for_drafter(schema),
            Some(schema) => self.script.for_grader(prompt, info, schema),
            None if Some(prompt) == self.backend.facts().compact => {
                vec![ScriptStep::Say("<summary>A scripted summary.</summary>".into())]
            }
            None => {
                let skills = self.skills.iter().map(|skill| Instructions {
                    name: skill.name(),
                    description: &skill.front.description,
                    body: &skill.front.body,
                });
                let rules = self.rules.iter().flat_map(|rules| {
                    rules.texts().map(|body| Instructions { name: &rules.name, description: "", body })
                });
                self.script.for_agent(prompt, info, &Vec::from_iter(skills.chain(rules)))
            }
        });
    }

    /// Whom the model is playing, as the `record` file says it.
    fn role(&self) -> &'static str {
        let Some(schema) = &self.schema else { return "agent" };
        let asks_for = |keys: &[&str]| keys.iter().any(|key| schema["properties"][key].is_object());
        let roles: [(_, &[_]); 4] = [
            ("user", &["action"]),
            ("rewriter", &["descriptions", "candidates"]),
            ("coverage", &["exercised"]),
            ("drafter", &["near_misses", "request", "expect"]),
        ];
        roles.into_iter().find(|(_, keys)| asks_for(keys)).map_or("judge", |(role, _)| role)
    }

    pub fn was_heard(&self) -> bool {
        *self.heard.borrow()
    }

    pub async fn until_heard(&self) {
        let _ = self.heard.subscribe().wait_for(|heard| *heard).await;
    }

    pub fn first_request(&self) -> Option<Value> {
        lock(&self.first_request).clone()
    }

    async fn next_move(&self) -> Result<Move, Failure> {
        loop {
            let Some(step) = lock(&self.steps).pop_front() else { return Ok(Move::Say("ok".into())) };
            let call = |action: Action| {
                let (name, input) = self.backend.scripted_call(&action);
                Move::Call(name, input)
            };
            return Ok(match &step {
                ScriptStep::Wait(delay) => {
                    tokio::time::sleep(*delay).await;
                    continue;
                }
                ScriptStep::Load(name) => {
                    let known = self.skill_called(name).filter(|_| !self.backend.loads_plugins());
                    let skill = known.map_or(name.as_str(), |skill| skill.name());
                    call(Action::Load { skill, file: &self.folder_of(name).join(SKILL_FILE) })
                }
                ScriptStep::Run(command) => call(Action::Run(command)),
                ScriptStep::Read(path) => call(Action::Read(&self.resolve(path))),
                ScriptStep::Write(path, text) => {
                    let path = &self.resolve(path);
                    call(Action::Write { path, text, real_path: &self.view.real(path) })
                }
                ScriptStep::Mcp { server, tool, input } => {
                    let known = self.servers.iter().find(|(full, _)| plugin::servers::is_called(full, server));
                    call(Action::Mcp { server: known.map_or(server, |(_, name)| name), tool, input })
                }
                ScriptStep::Tool(name, input) => Move::Call(name.clone(), input.clone()),
                ScriptStep::Say(text) => Move::Say(text.clone()),
                ScriptStep::Fail(failure) => {
                    // The CLI's own retries meet the same failure.
                    lock(&self.steps).push_front(step.clone());
                    return Err(failure.clone());
                }
            });
        }
    }

    fn skill_called(&self, name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.is_called(name))
    }

    /// Where the skill `name` is installed, or would be.
    fn folder_of(&self, name: &str) -> PathBuf {
        let skill = self.skill_called(name);
        match skill.and_then(|skill| skill.plugin.as_ref()).filter(|_| self.backend.loads_plugins()) {
            Some(member) => plugin::folders(&member.plugin, &self.home)[0].join(&member.place),
            None => self.home.join(self.backend.facts().skills_root).join(skill.map_or(name, |skill| skill.name())),
        }
    }

    /// A script's path: in the workdir, or under `$SKILLS`.
    fn resolve(&self, path: &Path) -> PathBuf {
        let Ok(rest) = path.strip_prefix("$SKILLS") else { return self.work.join(path) };
        let mut parts = rest.iter();
        let mut resolved = self.folder_of(&parts.next().unwrap_or_default().to_string_lossy());
        resolved.extend(parts);
        resolved
    }
}

async fn serve(
    State(endpoints): State<Arc<Endpoints>>,
    extract::Path((endpoint, path)): extract::Path<(String, String)>,
    body: Bytes,
) -> Response {
    if path.ends_with("count_tokens") || path.ends_with(":countTokens") {
        return axum::Json(json!({ "input_tokens": body.len() / 4, "totalTokens": body.len() / 4 })).into_response();
    }
    let endpoint = lock(&endpoints).get(&endpoint).and_then(Weak::upgrade);
    let (Some(endpoint), Some(protocol), Ok(request)) =
        (endpoint, Protocol::of(&path), serde_json::from_slice::<Value>(&body))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    endpoint.heard.send_replace(true);
    if let Some(mut record) = endpoint.record.as_deref() {
        let line = json!({ "role": endpoint.role(), "request": request });
        if record.write_all(format!("{line}\n").as_bytes()).is_err() {
            return (StatusCode::INTERNAL_SERVER_ERROR, "cannot write the script's `record` file").into_response();
        }
    }
    // A CLI's calls for its own ends, such as a title, come without tools and take no step.
    let is_aside = endpoint.schema.is_none() && !protocol.offers_tools(&request);
    let next = if is_aside {
        Move::Say("ok".into())
    } else {
        lock(&endpoint.first_request).get_or_insert_with(|| request.clone());
        match endpoint.next_move().await {
            Ok(next) => next,
            Err(failure) => return protocol.refuse(&failure),
        }
    };
    let by_size = || Usage { input: (body.len() / 4) as u32, cached: 0, output: (next.size() / 4 + 1) as u32 };
    let streams = request["stream"] == true || path.contains(":stream");
    protocol.respond(&next, &request["model"], endpoint.script.usage.unwrap_or_else(by_size), streams)
}
