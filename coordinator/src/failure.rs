//! Why a job failed, in the user's terms.

use std::fmt;

/// Python's client refuses a message over 4 MiB, and no reader wants more than this.
const MAX_CAUSE_BYTES: usize = 256 << 10;

/// A stage can fuse hundreds of steps.
const MAX_STEPS_NAMED: usize = 8;

pub const PANICKED: &str = "Fresnel itself has a fault; the server's log has the details";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// The steps that may be at fault: one where that is known, and none if no step is.
    pub steps: Vec<String>,
    pub cause: String,
}

impl Failure {
    pub fn new(steps: &[String], cause: impl fmt::Display) -> Self {
        Self {
            steps: steps.to_vec(),
            cause: abridge(cause.to_string(), MAX_CAUSE_BYTES),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.steps.as_slice() {
            [] => {}
            [step] => write!(f, "Step '{step}' failed: ")?,
            steps => {
                let named = &steps[..steps.len().min(MAX_STEPS_NAMED)];
                write!(f, "One of the steps '{}'", named.join("', '"))?;
                if steps.len() > named.len() {
                    write!(f, " and {} more", steps.len() - named.len())?;
                }
                f.write_str(" failed: ")?;
            }
        }
        f.write_str(&self.cause)
    }
}

/// Reports a failure if a panic drops it. actix and tokio end the actor or task, and tell no one.
pub struct PanicGuard(Option<String>, Box<dyn Fn(Failure) + Send + Sync>);

impl PanicGuard {
    pub fn new(step: Option<&String>, report: impl Fn(Failure) + Send + Sync + 'static) -> Self {
        Self(step.cloned(), Box::new(report))
    }

    pub fn fail(&self, cause: impl fmt::Display) {
        self.1(Failure::new(self.0.as_slice(), cause));
    }
}

impl Drop for PanicGuard {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail(PANICKED);
        }
    }
}

/// Cuts the middle out of a long text. Java puts the cause first, and Python puts it last.
pub fn abridge(text: String, limit: usize) -> String {
    if text.len() <= limit {
        return text;
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    let (start, end) = (&text[..head], &text[tail..]);
    format!("{start}\n[{} bytes left out]\n{end}", tail - head)
}

/// tonic's own text is only "transport error".
pub fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        None => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_both_ends_and_whole_characters() {
        let text = format!("first {} last", "é".repeat(100));
        let short = abridge(text, 15);
        assert_eq!(short, "first \n[198 bytes left out]\né last");
    }
}
