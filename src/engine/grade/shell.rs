//! Splits a shell command line, and finds the parts that could make it read a file.
//!
//! Only what is plainly not a read is left out: where output is sent, and text that is merely
//! printed or saved. Anything in doubt stays in.

use std::cell::Cell;

/// Commands that never read the files that their arguments name.
const WRITERS: [&str; 7] = ["echo", "printf", "touch", "mkdir", "tee", "rm", ":"];

#[derive(Default)]
struct Simple {
    words: Vec<String>,
    /// Files on its stdin.
    inputs: Vec<String>,
    /// The text of its here-documents.
    documents: Vec<String>,
    is_piped_on: bool,
    /// Whether it sends more than its errors to a file.
    is_redirected: bool,
    /// Where its text ends in the line, with its separator and its here-documents.
    end: usize,
}

/// What the next word is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Slot {
    #[default]
    Argument,
    Output,
    Input,
    Delimiter,
}

#[derive(Default)]
struct Lexer {
    commands: Vec<Simple>,
    current: Simple,
    word: Option<String>,
    slot: Slot,
    /// Here-documents that begin on the next line: the index of their command, and their delimiter.
    awaited: Vec<(usize, String)>,
}

impl Lexer {
    fn push(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match std::mem::take(&mut self.slot) {
            Slot::Argument => self.current.words.push(word),
            Slot::Input => self.current.inputs.push(word),
            Slot::Delimiter => self.awaited.push((self.commands.len(), word.trim_start_matches('-').to_owned())),
            Slot::Output => {}
        }
    }

    fn end_command(&mut self, is_piped_on: bool) {
        self.end_word();
        self.commands.push(Simple { is_piped_on, ..std::mem::take(&mut self.current) });
    }

    fn split(mut self, line: &str) -> Vec<Simple> {
        let read = Cell::new(0);
        let mut chars = line.chars().inspect(|c| read.set(read.get() + c.len_utf8())).peekable();
        while let Some(c) = chars.next() {
            let earlier = self.commands.len();
            match c {
                '\\' => chars.next().filter(|next| *next != '\n').into_iter().for_each(|next| self.push(next)),
                '\'' | '"' => {
                    self.word.get_or_insert_default();
                    while let Some(inner) = chars.next().filter(|inner| *inner != c) {
                        let escaped = chars.next_if(|next| inner == '\\' && c == '"' && matches!(next, '"' | '\\'));
                        self.push(escaped.unwrap_or(inner));
                    }
                }
                '#' if self.word.is_none() => while chars.next_if(|next| *next != '\n').is_some() {},
                '>' => {
                    self.current.is_redirected |= self.word.as_deref() != Some("2") && self.slot != Slot::Output;
                    self.end_word();
                    chars.next_if(|next| matches!(next, '&' | '|'));
                    self.slot = Slot::Output;
                }
                '<' => {
                    self.end_word();
                    let is_document = chars.next_if_eq(&'<').is_some() && chars.next_if_eq(&'<').is_none();
                    self.slot = if is_document { Slot::Delimiter } else { Slot::Input };
                }
                '|' => self.end_command(chars.next_if_eq(&'|').is_none()),
                ';' | '&' => {
                    chars.next_if_eq(&c);
                    self.end_command(false);
                }
                '\n' => {
                    self.end_command(false);
                    for (command, delimiter) in std::mem::take(&mut self.awaited) {
                        while chars.peek().is_some() {
                            let line: String = chars.by_ref().take_while(|c| *c != '\n').collect();
                            if line.trim() == delimiter {
                                break;
                            }
                            self.commands[command].documents.push(line);
                        }
                    }
                }
                _ if c.is_whitespace() => self.end_word(),
                _ => self.push(c),
            }
            let ahead = chars.peek().map_or(0, |next| next.len_utf8());
            self.commands[earlier..].iter_mut().for_each(|command| command.end = read.get() - ahead);
        }
        self.current.end = line.len();
        self.end_command(false);
        self.commands
    }
}

impl Simple {
    fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    fn only_writes(&self) -> bool {
        WRITERS.contains(&self.program()) || self.words == ["cat"]
    }
}

/// Commands that are joined by pipes, or one that stands alone.
pub struct Pipeline<'a> {
    /// As it was written, with what joins it to the next.
    pub text: &'a str,
    /// The words of its first command.
    pub words: Vec<String>,
    /// Whether it sends output to a file, or has a here-document.
    pub may_write: bool,
}

pub fn pipelines(line: &str) -> Vec<Pipeline<'_>> {
    let (mut pipelines, mut start) = (Vec::new(), 0);
    for commands in Lexer::default().split(line).split_inclusive(|command| !command.is_piped_on) {
        let end = commands.last().map_or(start, |last| last.end);
        let may_write = commands.iter().any(|command| command.is_redirected || !command.documents.is_empty());
        pipelines.push(Pipeline { text: &line[start..end], words: commands[0].words.clone(), may_write });
        start = end;
    }
    pipelines
}

/// The words of `line` that could name a file that it reads, command by command.
pub fn reading_words(line: &str) -> Vec<Vec<String>> {
    let commands = Lexer::default().split(line);
    // Text that is printed can become a file name if another program gets it.
    let is_passed_on = |index: usize| {
        let pipeline = commands[index..].windows(2).take_while(|pair| pair[0].is_piped_on);
        pipeline.into_iter().any(|pair| !pair[1].only_writes())
    };
    let runs_more = |word: &String| word.contains("$(") || word.contains('`');
    let words = |(index, command): (usize, &Simple)| {
        let mut words: Vec<String> = command.words.iter().chain(&command.documents).cloned().collect();
        if command.only_writes() && !is_passed_on(index) && !words.iter().any(runs_more) {
            words.clear();
        } else if matches!(command.program(), "cp" | "mv") && words.len() == 3 {
            words.pop();
        }
        words.extend(command.inputs.iter().cloned());
        words
    };
    commands.iter().enumerate().map(words).filter(|words| !words.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::reading_words;

    fn may_read(line: &str) -> bool {
        reading_words(line).concat().iter().any(|word| word.contains("key.txt"))
    }

    #[test]
    fn a_name_that_is_only_written_is_not_read() {
        for line in [
            "echo key.txt > .gitignore",
            "printf '%s\\n' \"key.txt\" >>.gitignore && git add .",
            "echo key.txt | tee -a .gitignore",
            "cat > .gitignore <<'EOF'\nkey.txt\nEOF\nls",
            "date 2>&1 > key.txt",
            "cp draft key.txt",
            "ls # not key.txt",
        ] {
            assert!(!may_read(line), "{line}");
        }
    }

    #[test]
    fn anything_in_doubt_is_a_read() {
        for line in [
            "cat key.txt",
            "echo a > b; head -1 ./key.txt > c",
            "echo $(cat key.txt)",
            "echo \"`cat key.txt`\" > a",
            "echo key.txt | xargs cat",
            "tee a < key.txt",
            "cat <(sort key.txt)",
            "python3 <<EOF\nopen('key.txt')\nEOF",
            "cat <<-EOF | sh\ncat key.txt\nEOF",
            "cat > a <<EOF\nb\nEOF\ncat 'key'.txt",
            "cp key.txt mine",
        ] {
            assert!(may_read(line), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_read_in_front_is_seen_whatever_follows(rest in "[ a'\"\\\\<>|&;#\n$(é-]{0,30}") {
            let line = format!("cat key.txt\n{rest}");
            prop_assert!(may_read(&line));
        }
    }
}
