//! Whether the model that answered is the one that was meant.

const MAKERS: [&str; 10] = ["claude", "gpt", "gemini", "qwen", "deepseek", "llama", "mistral", "glm", "kimi", "grok"];
/// The sizes of Claude. A name that has one of them is a Claude model even without the word `claude`.
const CLAUDE_SIZES: [&str; 3] = ["opus", "sonnet", "haiku"];
const OTHER_SIZES: [&str; 4] = ["flash", "lite", "mini", "nano"];

/// Whether two names can mean one model. Providers add dates and prefixes, and CLIs change punctuation.
pub fn is_same(a: &str, b: &str) -> bool {
    let is_stamp = |word: &str| word == "latest" || word.len() >= 4 && word.bytes().all(|c| c.is_ascii_digit());
    let [a, b] = [a, b].map(|name| {
        let name = name.split('[').next().unwrap_or_default().to_lowercase();
        name.split(|c: char| !c.is_alphanumeric()).take_while(|word| !is_stamp(word)).collect::<String>()
    });
    a.ends_with(&b) || b.ends_with(&a)
}

/// Whether the names show another maker or another size. A gateway's own name for a model shows neither.
pub fn is_other_family(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(Family::of);
    let is_other_maker = !a.makers.iter().any(|maker| b.makers.contains(maker));
    let is_other_size = a.sizes.zip(b.sizes).is_some_and(|(a, b)| a != b);
    !a.makers.is_empty() && !b.makers.is_empty() && (is_other_maker || is_other_size)
}

struct Family {
    makers: Vec<&'static str>,
    /// The words for a size in the name. The list is empty for a maker's full size, and `None` if the size is unknown.
    sizes: Option<Vec<&'static str>>,
}

impl Family {
    fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let is_in_name = |known: &&str| name.split(|c: char| !c.is_alphabetic()).any(|word| word == *known);
        let mut makers: Vec<_> = MAKERS.into_iter().filter(is_in_name).collect();
        let mut sizes: Vec<_> = CLAUDE_SIZES.into_iter().filter(is_in_name).collect();
        makers.extend((!sizes.is_empty()).then_some("claude"));
        sizes.extend(OTHER_SIZES.into_iter().filter(is_in_name));
        let is_whole_name = name.contains(char::is_numeric) && !name.contains("auto") && !makers.contains(&"claude");
        Self { makers, sizes: (is_whole_name || !sizes.is_empty()).then_some(sizes) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_or_a_vendor_is_the_same_model_and_another_size_or_version_is_not() {
        assert!(is_same("claude-sonnet-4.5[1m]", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"));
        assert!(is_same("openai/gpt-5", "gpt-5-2025-08-07"));
        for other in ["gpt-5-mini", "gpt-5.5"] {
            assert!(!is_same("gpt-5", other));
        }
    }

    #[test]
    fn another_maker_or_size_is_another_family() {
        for (meant, answered, is_other) in [
            ("opus", "claude-haiku-4-5-20251001", true),
            ("opus[1m]", "us.anthropic.claude-opus-4-6-v1:0", false),
            ("claude-sonnet-4-6", "claude-sonnet-4-5", false),
            ("claude-sonnet-4-6", "Qwen3-Coder", true),
            ("opusplan", "claude-sonnet-4-6", false),
            ("gpt-5.5", "gpt-5.5-mini", true),
            ("gpt-5.5", "gpt-5.5-2026-04-23", false),
            ("our-gpt", "gpt-5-mini", false),
            ("gemini-2.5-pro", "gemini-2.5-flash", true),
            ("auto-gemini-3", "gemini-3-flash-preview", false),
            ("deepseek-r1-distill-qwen-7b", "qwen2-7b", false),
            ("sonnet", "house-model", false),
        ] {
            assert_eq!(is_other_family(meant, answered), is_other, "{meant} and {answered}");
        }
    }
}
