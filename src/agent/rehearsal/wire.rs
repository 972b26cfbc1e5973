//! A scripted reply in each of the four model protocols that the agents speak.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::script::Usage;
use super::step::Failure;

/// What the model replies: text, or a tool's name and input.
pub enum Move {
    Say(String),
    Call(String, Value),
}

impl Move {
    pub fn size(&self) -> usize {
        match self {
            Self::Say(text) => text.len(),
            Self::Call(name, input) => name.len() + input.to_string().len(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    AnthropicMessages,
    OpenAiResponses,
    OpenAiChat,
    Gemini,
}

/// A reply as one document, and as the events of a stream.
type Encoded = (Value, Vec<Value>);

impl Protocol {
    pub fn of(path: &str) -> Option<Self> {
        let endings = [
            ("messages", Self::AnthropicMessages),
            ("responses", Self::OpenAiResponses),
            ("chat/completions", Self::OpenAiChat),
            ("enerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, protocol)| protocol)
    }

    pub fn offers_tools(self, request: &Value) -> bool {
        // Codex declares its tools among the input items.
        self == Self::OpenAiResponses || request["tools"].as_array().is_some_and(|tools| !tools.is_empty())
    }

    pub fn respond(self, next: &Move, model: &Value, usage: Usage, streams: bool) -> Response {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let usage = [usage.input, usage.cached, usage.output].map(u64::from);
        let (whole, events) = match self {
            Self::AnthropicMessages => anthropic(next, &id, model, usage),
            Self::OpenAiResponses => responses(next, &id, model, usage),
            Self::OpenAiChat => chat(next, &id, model, usage),
            Self::Gemini => gemini(next, &id, usage),
        };
        if !streams {
            return Json(whole).into_response();
        }
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = if self == Self::OpenAiChat { "data: [DONE]\n\n" } else { "" };
        ([(header::CONTENT_TYPE, "text/event-stream")], events.iter().map(frame).collect::<String>() + end)
            .into_response()
    }

    pub fn refuse(self, failure: &Failure) -> Response {
        let kind = failure.kind.as_deref().unwrap_or(match failure.status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        });
        let error = match self {
            Self::Gemini => json!({ "code": failure.status, "status": kind, "message": failure.message }),
            _ => json!({ "type": kind, "code": kind, "message": failure.message }),
        };
        let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(json!({ "type": "error", "error": error }))).into_response();
        response
            .headers_mut()
            .extend(failure.retry_after.map(|seconds| (header::RETRY_AFTER, HeaderValue::from(seconds))));
        response
    }
}

fn anthropic(next: &Move, id: &str, model: &Value, [input, cached, output]: [u64; 3]) -> Encoded {
    let call = |name, input| json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": input });
    let text = |text: &str| json!({ "type": "text", "text": text });
    let (block, opening, delta, stop) = match next {
        Move::Say(said) => (text(said), text(""), json!({ "type": "text_delta", "text": said }), "end_turn"),
        Move::Call(name, input) => {
            let delta = json!({ "type": "input_json_delta", "partial_json": input.to_string() });
            (call(name, input.clone()), call(name, json!({})), delta, "tool_use")
        }
    };
    let usage = json!({ "input_tokens": input, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0, "output_tokens": output });
    let message = |content: Value, stop: Option<&str>| json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": content, "stop_reason": stop, "usage": usage });
    let events = vec![
        json!({ "type": "message_start", "message": message(json!([]), None) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": opening }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    (message(json!([block]), Some(stop)), events)
}

fn responses(next: &Move, id: &str, model: &Value, [input, cached, output]: [u64; 3]) -> Encoded {
    let mut item = match next {
        Move::Say(text) => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text, "annotations": [] }] })
        }
        Move::Call(name, Value::String(code)) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": code })
        }
        Move::Call(name, input) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
    };
    item["id"] = json!(format!("item_{id}"));
    item["status"] = json!("completed");
    let usage = json!({
        "input_tokens": input + cached, "input_tokens_details": { "cached_tokens": cached },
        "output_tokens": output, "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": input + cached + output,
    });
    let whole = json!({ "id": format!("resp_{id}"), "object": "response", "model": model, "status": "completed", "output": [item], "usage": usage });
    let events = vec![
        json!({ "type": "response.created", "response": { "id": whole["id"], "status": "in_progress" } }),
        json!({ "type": "response.output_item.added", "output_index": 0, "item": item }),
        json!({ "type": "response.output_item.done", "output_index": 0, "item": item }),
        json!({ "type": "response.completed", "response": whole }),
    ];
    (whole, events)
}

fn chat(next: &Move, id: &str, model: &Value, [input, cached, output]: [u64; 3]) -> Encoded {
    let (message, finish) = match next {
        Move::Say(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Move::Call(name, input) => {
            let call = json!({ "index": 0, "id": format!("call_{id}"), "type": "function", "function": { "name": name, "arguments": input.to_string() } });
            (json!({ "role": "assistant", "content": null, "tool_calls": [call] }), "tool_calls")
        }
    };
    let usage = json!({
        "prompt_tokens": input + cached, "prompt_tokens_details": { "cached_tokens": cached },
        "completion_tokens": output, "total_tokens": input + cached + output,
    });
    let envelope = |object: &str, choice: Value, usage: &Value| json!({ "id": format!("chatcmpl-{id}"), "object": object, "created": 0, "model": model, "choices": [choice], "usage": usage });
    let events = vec![
        envelope("chat.completion.chunk", json!({ "index": 0, "delta": message, "finish_reason": null }), &Value::Null),
        envelope("chat.completion.chunk", json!({ "index": 0, "delta": {}, "finish_reason": finish }), &usage),
    ];
    (envelope("chat.completion", json!({ "index": 0, "message": message, "finish_reason": finish }), &usage), events)
}

fn gemini(next: &Move, id: &str, [input, cached, output]: [u64; 3]) -> Encoded {
    let part = match next {
        Move::Say(text) => json!({ "text": text }),
        Move::Call(name, input) => json!({ "functionCall": { "name": name, "args": input } }),
    };
    let whole = json!({
        "responseId": id,
        "candidates": [{ "index": 0, "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": input + cached, "cachedContentTokenCount": cached,
            "candidatesTokenCount": output, "totalTokenCount": input + cached + output,
        },
    });
    (whole.clone(), vec![whole])
}
