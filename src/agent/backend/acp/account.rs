//! The user's login, from the places that a profile names.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::file_text;
use super::profile::{LoginSources, Lookup, RelativePath, fill_in};
use crate::agent::backend::config::{config, dotenv, pick};
use crate::agent::backend::login::remove_refresh_tokens;
use crate::agent::backend::{Cli, Fields, Login, keychain};
use crate::base::{Result, host, redact, text};

impl LoginSources {
    /// Where the user has the file that an attempt has at `path` under its home.
    pub fn users_own(&self, RelativePath(path): &RelativePath) -> PathBuf {
        let moved = self.folders.iter().find_map(|(variable, RelativePath(folder))| {
            Some(PathBuf::from(host::var(variable)?).join(Path::new(path).strip_prefix(folder).ok()?))
        });
        moved.unwrap_or_else(|| host::home().join(path))
    }

    /// In the login's settings, `files` has what is copied of each file of settings, by its path under the home.
    pub fn login(&self, model: Option<&str>, cli: &dyn Cli) -> Result<Login> {
        // Of two variables with one name, the later counts.
        let mut variables: Vec<_> = self.dotenv.iter().rev().flat_map(|file| dotenv(&self.users_own(file))).collect();
        variables.extend(host::all_vars());
        let mut login = Login::forwarding(&[], model);
        for (name, lookup) in &self.lookup {
            let value = match variables.iter().rfind(|(set, _)| set == name) {
                Some((_, value)) => value.clone(),
                None => self.look_up(name, lookup, &mut login, cli)?.unwrap_or_default(),
            };
            login.set(name, &value);
        }
        for written in &self.variables {
            let name = fill_in_from(&login, written);
            login.forward(&variables, &[&if name == *written { name } else { name.to_uppercase() }]);
        }
        let key = login.env.iter().map(|(name, _)| name.clone()).find(|name| redact::names_a_secret(name));

        let mut copied = Vec::new();
        for (path, keys) in &self.settings {
            let (file, pointers) = (self.users_own(path), Vec::from_iter(keys.iter().map(|key| format!("/{key}"))));
            let mut settings = pick(&config(&file)?, &Vec::from_iter(pointers.iter().map(String::as_str)));
            if settings.as_object().is_some_and(|settings| !settings.is_empty()) {
                login.forward_named_in(&settings, &variables);
                remove_refresh_tokens(&mut settings);
                login.settings["files"][&path.0] = settings;
                copied.push(file);
            }
        }
        for path in self.files.iter().filter(|path| self.users_own(path).is_file()) {
            let file = copied.push_mut(self.users_own(path));
            carry(&mut login, path, file)?;
        }

        login.source = login.source.or(key).or(copied.last().map(|file| file.display().to_string()));
        login.model = login.model.clone().or_else(|| Some(login.get(self.model.as_ref()?)?.to_owned()));
        login.route.model.clone_from(&login.model);
        Ok(login)
    }

    fn look_up(&self, name: &str, lookup: &Lookup, login: &mut Login, cli: &dyn Cli) -> Result<Option<String>> {
        let (mut value, mut place) = (None, String::new());
        if let Some(file) = lookup.file.as_ref().map(|file| self.users_own(file)) {
            value = config(&file)?.pointer(&format!("/{}", fill_in_from(login, &lookup.key))).and_then(Value::owned);
            place = file.display().to_string();
        }
        if let (None, Some(service)) = (&value, &lookup.keyring) {
            value = keychain::read(cli, service, Some(name))?
                .or_else(|| keychain::read_on_linux(cli, service, ("username", name)));
            place = "the system's keyring".to_owned();
        }
        if value.is_some() && redact::names_a_secret(name) {
            login.found(place);
        }
        Ok(value.or(lookup.default.clone()))
    }
}

/// `text` with the variables that `login` has so far filled in.
fn fill_in_from(login: &Login, text: &str) -> String {
    fill_in(text, &Vec::from_iter(login.env.iter().map(|(name, value)| (name.as_str(), value.as_str()))))
}

fn carry(login: &mut Login, RelativePath(path): &RelativePath, file: &Path) -> Result<()> {
    let contents = text::read(file)?;
    match config(file) {
        Ok(mut fields @ Value::Object(_)) => {
            login.secrets.learn_json(&fields);
            remove_refresh_tokens(&mut fields);
            login.credentials.push((path.clone(), file_text(path, &fields)?));
        }
        _ => {
            login.secrets.scan(&contents, redact::Context::Credentials);
            login.credentials.push((path.clone(), contents));
        }
    }
    Ok(())
}
