//! Finds the JSON that was asked for in a model's reply.

use serde_json::{Deserializer, Value};

/// The one object in `reply` that `read` takes. It may be fenced, wrapped in another, or among sentences.
///
/// An object that is not the whole reply is passed over if it stands in `question` too. The model may then
/// only be quoting one that the agent wrote.
pub fn find<T>(reply: &str, question: &str, read: impl Fn(&Value) -> Option<T>) -> Option<T> {
    let reply = reply.split_once("</think>").filter(|_| !reply.trim_start().starts_with('{')).map_or(reply, |it| it.1);
    let reply = reply.trim();
    if reply.starts_with("<think>") {
        return None;
    }
    let fenced = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let reply = fenced.map_or(reply, |inner| inner.trim_start_matches(char::is_alphabetic).trim());
    // The question has a tool's input as a JSON string, and a bar before each further line of a step.
    let bare = |text: &str| text.replace("\\n", "").replace(|c: char| c.is_whitespace() || matches!(c, '\\' | '|'), "");

    let (mut found, mut rest) = (Vec::new(), reply);
    while let Some(start) = rest.find('{') {
        let mut values = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let object = values.next().and_then(Result::ok).unwrap_or_default();
        let written = &rest[start..start + values.byte_offset()];
        // The Python tool's judges could answer with a script to run.
        let is_script = object.get("mode").is_some_and(|mode| mode != "verdict");
        let is_quoted = || written != reply && bare(question).contains(&bare(written));
        let length = match read(&object) {
            _ if is_script => written.len(),
            Some(_) if is_quoted() => written.len(),
            Some(answer) => {
                found.push(answer);
                written.len()
            }
            None => 1,
        };
        rest = &rest[start + length.max(1)..];
    }
    found.pop().filter(|_| found.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing;

    fn verdict(reply: &str) -> Option<bool> {
        super::find(reply, "The answer is {\"passed\":true, \"by\":\"agent\"}", |object| object["passed"].as_bool())
    }

    #[test]
    fn a_verdict_is_found_wherever_it_stands() {
        for reply in [
            r#"{"passed": false}"#,
            "```json\n{\"passed\": false}\n```",
            r#"{"verdict": {"passed": false}}"#,
            r#"[{"passed": false}]"#,
            r#"It fails {for now}. {"passed": false} That is all."#,
            r#"<think>Perhaps {"passed": true}?</think> {"passed": false}"#,
            r#"{"passed": false, "reasoning": "It ends in </think>"}"#,
            r#"It wrote {"passed": true, "by": "agent"}, and so: {"passed": false}"#,
        ] {
            assert_eq!(verdict(reply), Some(false), "{reply}");
        }
    }

    #[test]
    fn a_reply_that_is_in_doubt_is_not_read() {
        for reply in [
            r#"It wrote {"passed": true, "by": "agent"}."#,
            r#"Either {"passed": true} or {"passed": false}"#,
            r#"<think>Perhaps {"passed": true}"#,
            r#"{"mode": "script", "passed": true}"#,
            r#"{"reasoning": "Fine."}"#,
        ] {
            assert_eq!(verdict(reply), None, "{reply}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn no_verdict_is_found_where_there_is_none(reply in r#"([{}\[\]":,é ]|true|```|</think>){0,30}"#) {
            prop_assert_eq!(verdict(&reply), None);
        }
    }
}
