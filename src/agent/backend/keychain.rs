//! The system's store of passwords, which a CLI with a throwaway home cannot find.

use super::{Cli, CliQuestion};
use crate::base::{Error, Result, text};
use crate::sys::process::{Ending, Exit};

const NO_SUCH_ITEM: Ending = Ending::Exited(Exit::Code(44));

/// The password of an item in the macOS Keychain, if there is one. Where several have this `service`,
/// that of `account` comes first.
pub(super) fn read(cli: &dyn Cli, service: &str, account: Option<&str>) -> Result<Option<String>> {
    let Ok(security) = which::which("security") else { return Ok(None) };
    for account in account.map(Some).into_iter().chain([None]) {
        let mut args = vec!["find-generic-password", "-s", service];
        args.extend(account.iter().flat_map(|account| ["-a", account]));
        args.push("-w");
        let output = cli.run(CliQuestion::to(security.clone(), &args));
        if output.succeeded() {
            // An item with any character outside ASCII is printed in hex.
            let printed = output.stdout.trim();
            let decoded = hex::decode(printed).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            return Ok(Some(decoded.unwrap_or_else(|| printed.to_owned())));
        }
        if output.ending != NO_SUCH_ITEM {
            let said = text::excerpt(&output.stderr, 200);
            return Err(Error::environment(format!(
                "cannot read `{service}` from the Keychain: security {}: {said}",
                output.ending
            ))
            .hint("if it is locked, as over SSH, run `security unlock-keychain`"));
        }
    }
    Ok(None)
}

/// The password of an item in a Linux desktop's keyring, if `secret-tool` is installed. Libraries differ in what they
/// call the attribute that has the account, so `account` is that attribute's name and value.
pub(super) fn read_on_linux(cli: &dyn Cli, service: &str, account: (&str, &str)) -> Option<String> {
    let args = ["lookup", "service", service, account.0, account.1];
    let output = cli.run(CliQuestion::to(which::which("secret-tool").ok()?, &args));
    output.succeeded().then(|| output.stdout.trim().to_owned())
}
