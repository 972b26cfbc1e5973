//! What model calls consumed. `None` means that the CLI did not say, which is not zero.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

/// The tokens that model calls used, as four counts that do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Tokens {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_creation_tokens: Option<u64>,
}

impl Serialize for Tokens {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = json!({
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_creation_tokens": self.cache_creation_tokens,
            "total_tokens": self.total(),
        });
        fields.serialize(serializer)
    }
}

impl Tokens {
    pub fn new(input: u64, output: u64, cache_read: u64, cache_creation: u64) -> Self {
        Self::from_counts([input, output, cache_read, cache_creation].map(Some))
    }

    fn from_counts(counts: [Option<u64>; 4]) -> Self {
        let [input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens] = counts;
        Self { input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens }
    }

    fn counts(self) -> [Option<u64>; 4] {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_creation_tokens]
    }

    fn zip(self, other: Self, combine: impl Fn(Option<u64>, Option<u64>) -> Option<u64>) -> Self {
        Self::from_counts(std::array::from_fn(|i| combine(self.counts()[i], other.counts()[i])))
    }

    pub fn total(self) -> Option<u64> {
        self.counts().into_iter().flatten().reduce(u64::saturating_add)
    }

    /// All that the model read.
    pub fn prompt(self) -> Option<u64> {
        Self { output_tokens: None, ..self }.total()
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a.into_iter().chain(b).reduce(u64::saturating_add))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub usage: Option<Tokens>,
    /// The CLI's own estimate, at list prices.
    pub cost_usd: Option<f64>,
}

impl Spend {
    pub fn new(tokens: Tokens, cost_usd: Option<f64>) -> Self {
        Self { usage: Some(tokens), cost_usd }
    }

    pub fn tokens(self) -> Option<u64> {
        self.usage?.total()
    }

    /// One turn's share of a running total that stood at `earlier` before the turn.
    pub fn since(self, earlier: Self) -> Self {
        let before = earlier.usage.unwrap_or_default();
        let less = |now: Option<u64>, then: Option<u64>| Some(now?.saturating_sub(then.unwrap_or(0)));
        Self {
            usage: self.usage.map(|now| now.zip(before, less)),
            cost_usd: self.cost_usd.map(|now| (now - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
        }
    }
}

/// A model's list prices, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
}

impl Prices {
    /// A model with no listed prices comes out at 0, which is not free.
    pub fn new(input: Option<f64>, output: Option<f64>) -> Option<Self> {
        Some(Self { input: input.filter(|price| *price > 0.0)?, output: output? })
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usage: self.usage.into_iter().chain(other.usage).reduce(Tokens::add),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(f64::add),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(spends: I) -> Self {
        spends.fold(Self::default(), Self::add)
    }
}
