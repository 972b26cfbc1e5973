//! A policy as a profile for `sandbox-exec`, the command for Seatbelt on macOS.
//!
//! In a profile, the last rule that matches decides. The paths are passed as parameters, so that no character in one
//! can change the profile's meaning.

use std::ffi::OsString;

use super::{Access, PathRule};

/// A program that is opened or scripted through the desktop would run unconfined.
const BASE: &str = "(version 1)
(allow default)
(deny file-read* file-write*)
(deny network-outbound (remote unix-socket))
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen)
";

/// Any path may be looked up, since resolving one needs that for each folder on the way. Xcode's tools, which include
/// `git` and `python3`, keep a cache named `xcrun_db` whatever `TMPDIR` says. The socket is that of DNS.
const LAST: &str = r#"(allow file-read-metadata)
(allow file-read* file-write* (regex #"^/dev/(null|zero|u?random|tty|ttys[0-9]+|ptmx|dtracehelper|fd/[0-9]+)$"))
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/[CT]/xcrun_db"))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
"#;

pub fn arguments(rules: &[PathRule]) -> Vec<OsString> {
    let (mut profile, mut words) = (BASE.to_owned(), Vec::new());
    for (index, rule) in rules.iter().enumerate() {
        let place = format!(r#"(subpath (param "PATH_{index}"))"#);
        profile += &match rule.access {
            Access::None => format!("(deny file-read* {place})\n"),
            Access::Read => format!("(allow file-read* {place})\n"),
            Access::Write => format!(
                "(allow file-read* file-write* {place})\n(allow network-outbound (remote unix-socket {place}))\n"
            ),
        };
        let mut parameter = OsString::from(format!("-DPATH_{index}="));
        parameter.push(rule.path());
        words.push(parameter);
    }
    words.extend(["-p".into(), (profile + LAST).into(), "--".into()]);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeper_rules_come_later_and_no_path_is_part_of_the_profile() {
        let odd = r#"/Users/dana/") (allow default) ("tools"#;
        let rules = [("/", Access::Read), ("/Users", Access::None), (odd, Access::Read), ("/private/w", Access::Write)];
        let words = arguments(&rules.map(|(path, access)| PathRule::new(path, access)));
        let words: Vec<_> = words.iter().map(|word| word.to_str().unwrap()).collect();
        let [parameters @ .., "-p", profile, "--"] = &words[..] else { panic!("{words:?}") };
        assert_eq!(parameters, ["-DPATH_0=/", "-DPATH_1=/Users", &format!("-DPATH_2={odd}"), "-DPATH_3=/private/w"]);
        assert_eq!(
            profile.strip_prefix(BASE).unwrap().strip_suffix(LAST).unwrap(),
            r#"(allow file-read* (subpath (param "PATH_0")))
(deny file-read* (subpath (param "PATH_1")))
(allow file-read* (subpath (param "PATH_2")))
(allow file-read* file-write* (subpath (param "PATH_3")))
(allow network-outbound (remote unix-socket (subpath (param "PATH_3"))))
"#
        );
    }

    #[test]
    fn with_no_rule_only_devices_and_one_cache_can_be_written() {
        let words = arguments(&[]);
        let lines: Vec<_> = words[1].to_str().unwrap().lines().filter(|line| line.contains("file-write")).collect();
        let [denied, devices, cache] = lines[..] else { panic!("{lines:?}") };
        assert_eq!(denied, "(deny file-read* file-write*)");
        assert!(devices.contains("^/dev/(null|") && cache.contains("xcrun_db"));
    }
}
