//! One bundle's share of a worker's streams.

use std::sync::Arc;

use fresnel_proto::fn_api::elements::{Data, Timers};
use fresnel_proto::fn_api::instruction_request::Request;
use fresnel_proto::fn_api::{Elements, ProcessBundleRequest};
use tokio::sync::mpsc;

use super::BundleState;
use super::{Instruction, Reply, Worker, lock};

/// A driver only partitions what it gets, so it is never far behind.
const CHUNKS_IN_HAND: usize = 2;

/// A chunk that a bundle has written.
pub enum Output {
    Data(Data),
    Timers(Timers),
}

impl Output {
    pub fn all(elements: Elements) -> impl Iterator<Item = Self> {
        let data = elements.data.into_iter().map(Self::Data);
        data.chain(elements.timers.into_iter().map(Self::Timers))
    }

    pub(super) fn instruction(&self) -> &str {
        match self {
            Self::Data(data) => &data.instruction_id,
            Self::Timers(timers) => &timers.instruction_id,
        }
    }
}

/// While it lives, the bundle's output comes to it and its state requests are answered.
pub struct BundleStreams {
    pub worker: Arc<Worker>,
    pub instruction: Instruction,
}

impl BundleStreams {
    pub fn open(worker: Arc<Worker>, state: Arc<BundleState>) -> (Self, mpsc::Receiver<Output>) {
        let (sender, output) = mpsc::channel(CHUNKS_IN_HAND);
        let mut instructions = lock(&worker.instructions);
        let instruction = instructions.next_instruction();
        instructions.bundles.insert(instruction, (sender, state));
        drop(instructions);
        (
            Self {
                worker,
                instruction,
            },
            output,
        )
    }

    pub fn start(&self, request: ProcessBundleRequest) -> impl Future<Output = Reply> + use<> {
        let request = Request::ProcessBundle(request);
        self.worker.ask_as(self.instruction, request)
    }

    /// If the stream has gone, so has the worker, and its launcher reports that.
    pub async fn send(&self, elements: Elements) {
        self.worker.data.send(elements).await.ok();
    }
}

impl Drop for BundleStreams {
    fn drop(&mut self) {
        lock(&self.worker.instructions)
            .bundles
            .remove(&self.instruction);
    }
}
