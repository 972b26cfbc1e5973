//! Records whose JSON also carries values that follow from their fields. Those values are worked
//! out on each write and ignored on each read, so they cannot go stale.

/// Implements serde's traits for a type that derives them under `#[serde(remote = "Self")]`.
/// The closure-like argument gives a `Serialize` value with the further fields.
macro_rules! with_derived_fields {
    ($type:ty, |$this:ident| $derived:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                fn stored<S: serde::Serializer>(this: &&$type, to: S) -> Result<S::Ok, S::Error> {
                    <$type>::serialize(this, to)
                }
                #[derive(serde::Serialize)]
                struct Whole<'a, D> {
                    #[serde(flatten, serialize_with = "stored")]
                    stored: &'a $type,
                    #[serde(flatten)]
                    derived: D,
                }
                let $this = self;
                serde::Serialize::serialize(&Whole { stored: self, derived: $derived }, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <$type>::deserialize(from)
            }
        }
    };
}

pub(crate) use with_derived_fields;
