//! Which of the user's variables and folders belong to a model provider.

use std::path::Path;

use walkdir::WalkDir;

use super::Login;
use crate::base::redact::{self, Context};
use crate::base::{host, limits, text};

/// A cloud whose general credentials can pay for a model. The agent gets them only if its provider is that cloud's.
struct Cloud {
    /// The words by which the CLIs name its services.
    words: &'static [&'static str],
    variables: &'static [&'static str],
    /// The cloud's folder under the home, which holds profiles and the tokens of single sign-on.
    folder: &'static str,
    /// The files and folders in `folder` that hold credentials.
    secrets: &'static [&'static str],
    /// The files and folders in `folder` that may hold credentials among other things. Its databases keep them as JSON.
    settings: &'static [&'static str],
}

const CLOUDS: [Cloud; 3] = [
    Cloud {
        words: &["aws", "anthropicaws", "bedrock", "mantle"],
        variables: &["AWS_*"],
        folder: ".aws",
        secrets: &["credentials", "sso/cache", "cli/cache", "login/cache"],
        settings: &["config"],
    },
    Cloud {
        words: &["vertex"],
        variables: &["GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_REGION", "VERTEX_*"],
        folder: ".config/gcloud",
        secrets: &["application_default_credentials.json", "legacy_credentials"],
        settings: &["configurations", "credentials.db", "access_tokens.db"],
    },
    Cloud {
        words: &["azure", "foundry"],
        variables: &["AZURE_*", "IDENTITY_*", "MSI_*"],
        folder: ".azure",
        secrets: &["msal_token_cache.json", "service_principal_entries.json", "accessTokens.json"],
        settings: &["config"],
    },
];

/// The last words of the variables that are a provider's settings. Another variable with the same prefix may be
/// anything of the user's.
const SETTINGS: [&str; 12] = [
    "URL",
    "ENDPOINT",
    "HOST",
    "REGION",
    "LOCATION",
    "PROJECT",
    "ORGANIZATION",
    "ID",
    "NAME",
    "MAP",
    "VERSION",
    "FILE",
];

/// The pattern of the variables that go with a key or a provider: `GLM_*` for `GLM_API_KEY`, and
/// `LLAMA_*` for `llama.cpp`.
fn family(name: &str) -> String {
    // In a workflow, dozens of `GITHUB_` variables have nothing to do with a model.
    let name = name.to_ascii_uppercase().replace("GITHUB", "COPILOT");
    let stem = ["_API_KEY", "_TOKEN"].iter().find_map(|ending| name.strip_suffix(ending));
    format!("{}_*", stem.or(name.split(['-', '.', '_']).next()).unwrap_or_default())
}

impl Login {
    /// If `provider` names a cloud's service, forwards that cloud's `variables` and links its folder. Tells whether it
    /// named one.
    pub(super) fn forward_cloud(&mut self, provider: &str, variables: &[(String, String)]) -> bool {
        let provider = provider.to_ascii_lowercase();
        let is_named = |cloud: &&Cloud| provider.split(['-', '_']).any(|word| cloud.words.contains(&word));
        let Some(cloud) = CLOUDS.iter().find(is_named) else { return false };
        self.forward(variables, cloud.variables);
        let folder = host::home().join(cloud.folder);
        // A variable may name a further file, as `GOOGLE_APPLICATION_CREDENTIALS` does.
        let names_a_file = |name: &str| name.ends_with("_FILE") || name.ends_with("_CREDENTIALS");
        let named = self.env.iter().filter(|(name, _)| host::name_matches(cloud.variables, name) && names_a_file(name));
        let secrets = cloud.secrets.iter().map(|name| folder.join(name)).chain(named.map(|(_, path)| path.into()));
        secrets.for_each(|root| self.scan_files(&root, Context::Credentials));
        cloud.settings.iter().for_each(|name| self.scan_files(&folder.join(name), Context::Settings));
        self.link(cloud.folder, folder);
        true
    }

    /// Learns the credentials in the file `root`, or in the files under it.
    fn scan_files(&self, root: &Path, context: Context) {
        for entry in WalkDir::new(root).into_iter().flatten().filter(|entry| entry.path().is_file()) {
            let bytes = text::read_bytes(entry.path(), limits::TEXT_FILE_BYTES).unwrap_or_default();
            self.secrets.scan(&encoding_rs::UTF_8.decode(&bytes).0, context);
        }
    }

    /// Forwards `keys`, which the CLI says that `provider` uses, and the settings that go with
    /// them, such as a base URL. If nothing else has shown a login, any key of its family is taken.
    pub(super) fn forward_provider(&mut self, provider: &str, keys: &[&str], variables: &[(String, String)]) {
        self.forward(variables, keys);
        if let Some(key) = keys.iter().find(|key| self.get(key).is_some() && redact::names_a_secret(key)) {
            self.found(*key);
        }
        let families: Vec<String> = keys.iter().chain([&provider]).map(|name| family(name)).collect();
        let families: Vec<&str> = families.iter().map(String::as_str).collect();
        for (name, value) in variables.iter().filter(|(name, _)| host::name_matches(&families, name)) {
            let ending = name.rsplit('_').next().unwrap_or_default();
            if SETTINGS.contains(&ending) {
                self.set(name, value);
            } else if self.source.is_none() && matches!(ending, "KEY" | "TOKEN") {
                self.set(name, value);
                self.found(name);
            }
        }
        // An Azure key is all that a call needs. The other clouds' keys come in several parts.
        let has_all = self.source.is_some() && provider.contains("azure");
        if !has_all && self.forward_cloud(provider, variables) {
            self.found(format!("the cloud credentials for {provider}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::backend::variables;

    fn forwarded(provider: &str, keys: &[&str]) -> Vec<String> {
        let names = [
            "HF_TOKEN",
            "HF_ENDPOINT",
            "OPENAI_API_KEY",
            "LLAMA_API_KEY",
            "LLAMA_BASE_URL",
            "GITHUB_SHA",
            "GOOGLE_CREDENTIALS",
            "AZURE_API_KEY",
            "AZURE_CLIENT_SECRET",
            "AWS_PROFILE",
        ];
        let mut login = Login::default();
        login.forward_provider(provider, keys, &variables(names.map(|name| (name, "value"))));
        login.env.into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn only_the_chosen_providers_variables_are_forwarded() {
        assert_eq!(forwarded("huggingface", &["HF_TOKEN"]), ["HF_TOKEN", "HF_ENDPOINT"]);
        assert_eq!(forwarded("llama.cpp", &[]), ["LLAMA_API_KEY", "LLAMA_BASE_URL"]);
        assert_eq!(forwarded("amazon-bedrock", &[]), ["AWS_PROFILE"]);
        assert_eq!(forwarded("azure", &["AZURE_API_KEY"]), ["AZURE_API_KEY"]);
        assert_eq!(forwarded("google", &[]), [""; 0]);
        assert_eq!(forwarded("github-copilot", &["GITHUB_TOKEN"]), [""; 0]);
    }
}
