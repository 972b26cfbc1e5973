//! The user's login: finding it, checking that an attempt would use it as their shell does, and
//! keeping it fresh.

use std::time::Duration;

use tokio::sync::Mutex;

use super::{Agent, CliQuery, Services};
use crate::agent::backend::{Cause, Fault, Login, Route, model};
use crate::base::redact::Context;
use crate::base::{Error, Result};
use crate::sys::process::Command;

/// Several CLIs try to refresh a token this long before it expires.
const REFRESH_MARGIN: Duration = Duration::from_secs(300);
/// A token with less left than this is as good as expired.
const LEAST_LIFE: Duration = Duration::from_secs(60);

/// The CLI as the user runs it.
pub struct Account {
    inquiry: CliQuery,
    /// Held during a renewal, since a refresh token works only once.
    renewal: Mutex<()>,
}

impl Account {
    pub fn new(program: &std::path::Path) -> Self {
        let command = Command::new(program, &std::env::current_dir().unwrap_or("/".into())).envs(std::env::vars_os());
        Self { inquiry: CliQuery::new(program, command), renewal: Mutex::default() }
    }
}

impl Agent {
    /// The user's login. With a `horizon`, turns of that length are going to run, and it is renewed
    /// if it must be.
    pub async fn log_in(&self, services: &Services, horizon: Option<Duration>) -> Result<Login> {
        let login = match horizon {
            Some(time) => self.lasting_login(services, time).await?,
            None => self.read_login(services).await?,
        };
        if !login.is_renewable {
            self.refuse_expired(&login)?;
        }
        if login.route.is_confirmed && !login.expires_within(LEAST_LIFE) {
            self.check_route(&login, services).await?;
        }
        Ok(login)
    }

    async fn read_login(&self, services: &Services) -> Result<Login> {
        let (engine, facts) = (self.engine.clone(), self.facts());
        let read =
            self.account.inquiry.consult(&services.stop, move |cli| engine.backend.login(engine.model.as_deref(), cli));
        let login = read.await?;
        services.redactor.merge(&login.secrets);
        services.redactor.scan_variables(login.env.iter().cloned());
        services.redactor.scan(&login.settings.to_string(), Context::Settings);
        if login.source.is_none() {
            let to = login.route.provider.map(|provider| format!(" to {provider}")).unwrap_or_default();
            return Err(Error::environment(format!("{} is not logged in{to}", facts.name))
                .hint(format!("{}; or try the run for free with --rehearse", facts.log_in)));
        }
        Ok(login)
    }

    /// The login as it is now, for a turn that may take `time`. Only the user's own CLI ever renews it.
    pub(super) async fn lasting_login(&self, services: &Services, time: Duration) -> Result<Login> {
        let needed = time + REFRESH_MARGIN;
        let is_due = |login: &Login| login.is_renewable && login.expires_within(needed);
        let mut login = self.read_login(services).await?;
        if is_due(&login) {
            let _alone = self.account.renewal.lock().await;
            // Another worker may have had it renewed in the meantime.
            login = self.read_login(services).await?;
            if is_due(&login) {
                let (backend, inquiry) = (self.engine.backend, &self.account.inquiry);
                inquiry.consult(&services.stop, move |cli| backend.renew(&login, needed, cli)).await;
                inquiry.forget().await;
                login = self.read_login(services).await?;
            }
        }
        self.refuse_expired(&login).map(|()| login)
    }

    fn refuse_expired(&self, login: &Login) -> Result<()> {
        let Some(expires) = login.expires.filter(|_| login.expires_within(LEAST_LIFE)) else { return Ok(()) };
        let (facts, tense) = (self.facts(), if login.expires_within(Duration::ZERO) { "expired" } else { "expires" });
        let hint = if login.is_renewable {
            format!("`{}` was asked to renew it, and did not. See whether it works in your shell", facts.program)
        } else {
            format!("send any message in `{}`, which renews it if it can", facts.program)
        };
        Err(Error::environment(format!("{}'s login {tense} at {expires:.0}", facts.name)).hint(hint))
    }

    /// Checks that the CLI chooses the same route with only what an attempt gets. Another route would mean another
    /// model or another bill.
    async fn check_route(&self, login: &Login, services: &Services) -> Result<()> {
        let engine = self.engine.clone();
        let asked = self.consult_with(login, services, move |cli| engine.backend.route(engine.model.as_deref(), cli));
        let in_an_attempt = match asked.await? {
            Ok(route) if route == login.route => return Ok(()),
            Ok(route) if route.is_confirmed => describe(&route),
            Ok(_) => "none".to_owned(),
            Err(error) => format!("none ({error})"),
        };
        let (name, in_the_shell) = (self.engine.name(), describe(&login.route));
        Err(Error::environment(format!("{name} uses {in_the_shell} in your shell, but in an attempt it would use {in_an_attempt}"))
            .hint("caliper does not carry over a provider that an extension or another program supplies. Choose another with --model"))
    }

    /// A warning, if the model that `answered` is not the one that was meant. It may only be a
    /// gateway's name for it, which the user gets in their shell too.
    pub fn doubt_about(&self, answered: &str) -> Option<String> {
        // A name with no number, such as `auto` or `best`, leaves the choice open.
        let meant = self.login.route.model.as_deref().filter(|name| name.contains(char::is_numeric))?;
        let is_doubtful = !model::is_same(meant, answered) && !model::is_other_family(meant, answered);
        is_doubtful.then(|| self.mismatch(meant, answered))
    }

    /// A fault, if the model that `answered` is plainly not the one that was meant.
    pub(super) fn refuse_other_family(&self, answered: &str) -> Option<Fault> {
        let meant = self.login.route.model.as_deref().filter(|meant| model::is_other_family(meant, answered))?;
        Some(Fault::new(Cause::OtherModel, self.mismatch(meant, answered)))
    }

    fn mismatch(&self, meant: &str, answered: &str) -> String {
        format!("{} was to use the model {meant}, and {answered} answered", self.engine.name())
    }

    /// The engine, and who pays for it.
    pub(super) fn introduction(&self) -> String {
        let (name, Login { route, source, .. }) = (self.engine.name(), &self.login);
        if self.login.is_scripted {
            return format!("{name} on the scripted model, with no login");
        }
        format!("{name} on {}, with the login in {}", describe(route), source.as_deref().unwrap_or_default())
    }
}

fn describe(route: &Route) -> String {
    let model = match (&route.provider, &route.model) {
        (Some(provider), Some(model)) => format!("{provider}/{model}"),
        (Some(provider), None) => format!("the default model of {provider}"),
        (None, model) => model.clone().unwrap_or("its default model".to_owned()),
    };
    route.host().map_or(model.clone(), |host| format!("{model} at {host}"))
}
