//! Finds the worker that a gRPC call comes from. All workers share one port, and name themselves
//! in a header.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tonic::{Request, Status};

use super::{Worker, lock};

#[derive(Clone, Default)]
pub struct WorkerDirectory(Arc<Mutex<HashMap<String, Arc<Worker>>>>);

/// The worker's calls are put through until this is dropped.
pub struct Listing(WorkerDirectory, Arc<Worker>);

impl WorkerDirectory {
    pub fn list(&self, worker: Arc<Worker>) -> Listing {
        lock(&self.0).insert(worker.id.clone(), worker.clone());
        Listing(self.clone(), worker)
    }

    pub fn caller<T>(&self, request: &Request<T>) -> Result<Arc<Worker>, Status> {
        let header = request.metadata().get("worker_id");
        let Some(id) = header.and_then(|id| id.to_str().ok()) else {
            return Err(Status::invalid_argument("the call has no worker_id header"));
        };
        let unknown = || Status::not_found(format!("no running job has the worker '{id}'"));
        self.find(id).ok_or_else(unknown)
    }

    pub fn find(&self, id: &str) -> Option<Arc<Worker>> {
        lock(&self.0).get(id).cloned()
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let Self(directory, worker) = self;
        lock(&directory.0).remove(&worker.id);
        worker.dismiss();
        worker.presence.retire();
    }
}
