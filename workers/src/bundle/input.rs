//! Puts a bundle's elements and timers on the wire, each in the way that its SDK needs.

use bytes::Bytes;
use fresnel_engine::Result;
use fresnel_engine::segment::Extent;
use fresnel_engine::stage::Bundle;
use fresnel_planner::{Program, Quirk};
use fresnel_proto::fn_api::elements::{Data, Timers};
use fresnel_proto::fn_api::process_bundle_request::CacheToken;
use fresnel_proto::fn_api::{Elements, ProcessBundleRequest};
use fresnel_proto::urn::protocol::CONTROL_REQUEST_ELEMENTS_EMBEDDING;

use crate::worker::{BundleStreams, Service};
use fresnel_planner::options::Key;

/// Python queues five chunks for a bundle before it stops reading for all. With chunks this
/// large, a whole bundle fits.
const CHUNK_BYTES: usize = 3 << 20;

/// More would hold up the other requests on the control stream.
const EMBEDDED_BYTES: usize = 256 << 10;

pub struct Input<'a> {
    unsent: &'a [Extent],
    timers: &'a [Vec<u8>],
    program: &'a Program,
    streams: &'a BundleStreams,
    is_sent: bool,
}

impl<'a> Input<'a> {
    pub fn new(bundle: &'a Bundle, program: &'a Program, streams: &'a BundleStreams) -> Self {
        Self {
            unsent: &bundle.input,
            timers: &bundle.timers,
            program,
            streams,
            is_sent: false,
        }
    }

    /// Small input goes inside the request, if the worker takes it so.
    pub fn request(&mut self, cache_tokens: Vec<CacheToken>) -> Result<ProcessBundleRequest> {
        let sizes = self.unsent.iter().map(Extent::len);
        let size: usize = sizes.chain(self.timers.iter().map(Vec::len)).sum();
        let environment = self.streams.worker.environment();
        let options = &self.streams.worker.job.options;
        let must_stream = environment.sdk.has(Quirk::SignalsTeardownByData)
            && !self.streams.worker.presence.has_begun(Service::Data);
        let embeds = size <= EMBEDDED_BYTES
            && !must_stream
            && environment.can(CONTROL_REQUEST_ELEMENTS_EMBEDDING)
            && !options.has(Key::NoEmbedding);
        Ok(ProcessBundleRequest {
            process_bundle_descriptor_id: self.program.id().to_owned(),
            cache_tokens: match options.has(Key::NoCacheTokens) {
                true => Vec::new(),
                false => cache_tokens,
            },
            elements: embeds.then(|| self.next_message()).transpose()?,
            ..ProcessBundleRequest::default()
        })
    }

    pub async fn feed(mut self) -> Result<()> {
        while !self.is_sent {
            let message = self.next_message()?;
            self.streams.send(message).await;
        }
        Ok(())
    }

    fn next_message(&mut self) -> Result<Elements> {
        let mut message = Elements::default();
        let chunk = self.next_chunk()?;
        if !chunk.is_empty() {
            message.data.push(self.data(chunk, false));
        }
        if self.unsent.is_empty() {
            self.is_sent = true;
            message.data.push(self.data(Bytes::new(), true));
            message.timers = self.all_timers();
        }
        Ok(message)
    }

    fn next_chunk(&mut self) -> Result<Bytes> {
        let mut size = 0;
        let fits = |extent: &&Extent| {
            size += extent.len();
            size - extent.len() < CHUNK_BYTES
        };
        let count = self.unsent.iter().take_while(fits).count();
        let extents;
        (extents, self.unsent) = self.unsent.split_at(count);
        if let [only] = extents {
            return only.read();
        }
        let mut chunk = Vec::with_capacity(extents.iter().map(Extent::len).sum());
        for extent in extents {
            chunk.extend_from_slice(&extent.read()?);
        }
        Ok(chunk.into())
    }

    fn data(&self, data: Bytes, is_last: bool) -> Data {
        Data {
            instruction_id: self.streams.instruction.to_string(),
            transform_id: self.program.source.clone(),
            data,
            is_last,
        }
    }

    fn all_timers(&self) -> Vec<Timers> {
        let has_one_end = self.streams.worker.has(Quirk::HasOneEndOfTimers);
        let entry = |family: &String, timers: &[u8], is_last| Timers {
            instruction_id: self.streams.instruction.to_string(),
            transform_id: self.program.stateful_transform.clone(),
            timer_family_id: family.clone(),
            timers: Bytes::copy_from_slice(timers),
            is_last,
        };
        let families = &self.program.timer_families;
        let due = families.iter().zip(self.timers);
        let due = due.filter(|(_, timers)| !timers.is_empty());
        let due = due.map(|(family, timers)| entry(family, timers, false));
        let ends = families.iter().enumerate().rev();
        let ends = ends.map(|(index, family)| entry(family, &[], index == 0 || !has_one_end));
        due.chain(ends).collect()
    }
}
