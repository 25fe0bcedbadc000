//! Beam's boot programs write a job's options to a file in their working folder, for all to read.
//! That folder is the server's, so that a pipeline's relative paths work. A file that is already
//! there keeps its rights, so the server makes a private one first.

use std::sync::{Arc, Mutex, Weak};

use crate::worker::lock;

const NAME: &str = "pipeline_options.json";

static SHARED: Mutex<Weak<OptionsFile>> = Mutex::new(Weak::new());

/// The file goes with the last worker that shares it.
pub struct OptionsFile(());

impl OptionsFile {
    /// Absent if the file is not the server's, or cannot be made.
    pub fn share() -> Option<Arc<Self>> {
        let mut shared = lock(&SHARED);
        shared.upgrade().or_else(|| {
            let mut options = fresnel_platform::private_file();
            options.create_new(true).open(NAME).ok()?;
            let file = Arc::new(Self(()));
            *shared = Arc::downgrade(&file);
            Some(file)
        })
    }
}

impl Drop for OptionsFile {
    fn drop(&mut self) {
        std::fs::remove_file(NAME).ok();
    }
}
