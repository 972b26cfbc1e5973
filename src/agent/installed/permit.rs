//! What one call to a model knows of the dispatcher that allowed it.

use std::time::Duration;

/// Permission to make one call. The default is for a free call, which is not retried.
#[derive(Default)]
pub struct Permit {
    /// How often the call has been made before.
    pub retries: u32,
    /// Whether a temporary fault would get the call another try.
    pub has_retries_left: bool,
    /// Holds back the other calls to this provider, when it has asked this one to wait.
    pub on_throttle: Option<Box<dyn Fn(Duration) + Send + Sync>>,
}
