//! Takes a question and its answer out of a running Claude Code, so that it can be asked another.
//!
//! `/clear` would need slash commands to be on, and leaves a note of itself in the next request.
//! After a rewind, the next request is the one that a new process would send.

use serde_json::{Value, json};

use crate::agent::backend::version;

/// The first version in which a rewind was seen to leave nothing behind.
const FIRST_VERSION: &str = "2.1.358";

/// Whether a CLI that prints `version` can rewind and leave nothing behind.
pub fn is_supported(version: &str) -> bool {
    version.starts_with(char::is_numeric) && version::is_before(version, FIRST_VERSION) == Some(false)
}

/// The line that asks the CLI to drop the message `id` and all that followed it.
pub fn request(id: &str) -> String {
    let request = json!({ "subtype": "rewind_conversation", "target_message_uuid": id });
    format!("{}\n", json!({ "type": "control_request", "request_id": id, "request": request }))
}

/// Whether the rewind to `id` left no message. `None` if `event` is not the answer to that [`request`].
pub fn left_nothing(event: &Value, id: &str) -> Option<bool> {
    if event["type"] != "control_response" || event["response"]["request_id"] != id {
        return None;
    }
    let answer = &event["response"]["response"];
    Some(answer["rewound"] == true && answer["lastKeptUuids"] == json!([]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        for version in ["2.1.358 (Claude Code)", "2.1.1000", "2.10.0", "3.0.0"] {
            assert!(is_supported(version), "{version}");
        }
        for version in ["2.1.357 (Claude Code)", "2.1.99", "1.0", "", "wrapper 9.9.9"] {
            assert!(!is_supported(version), "{version}");
        }
    }

    #[test]
    fn only_an_empty_conversation_confirms_a_rewind() {
        let event =
            |answer| json!({ "type": "control_response", "response": { "request_id": "a", "response": answer } });
        let emptied = event(json!({ "rewound": true, "lastKeptUuids": [] }));
        assert_eq!((left_nothing(&emptied, "a"), left_nothing(&emptied, "b")), (Some(true), None));
        for answer in [
            json!({ "rewound": true, "lastKeptUuids": ["summary"] }),
            json!({ "rewound": false, "lastKeptUuids": [] }),
            json!({ "rewound": true }),
            Value::Null,
        ] {
            assert_eq!(left_nothing(&event(answer), "a"), Some(false));
        }
    }
}
