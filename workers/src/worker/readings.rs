//! Turns a worker's report of metrics into readings, in either of the two forms that it may take.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use fresnel_planner::Program;
use fresnel_proto::fn_api::MonitoringInfosMetadataRequest;
use fresnel_proto::fn_api::instruction_request::Request;
use fresnel_proto::fn_api::instruction_response::Response;
use fresnel_proto::pipeline::MonitoringInfo;
use fresnel_proto::urn::metric::{PCOLLECTION, USER_PREFIX};

use super::{Worker, lock};
use crate::metrics::{MetricName, Reading, Value};
use fresnel_planner::options::Key;
use fresnel_planner::options::Topic;

/// By short id, which means something only to one worker.
pub type MetricNames = HashMap<String, Option<Arc<MetricName>>>;

impl Worker {
    /// For a bundle of `program`.
    pub async fn readings(
        &self,
        program: &Program,
        full: Vec<MonitoringInfo>,
        short: BTreeMap<String, Bytes>,
    ) -> Vec<Reading> {
        let mut readings = self.all_readings(full, short).await;
        if let Some(input) = &program.counted_elsewhere {
            readings.retain(|reading| reading.name.label(PCOLLECTION) != Some(input));
        }
        let decoded = |reading: &Reading| Value::decode(&reading.name.kind, &reading.payload);
        self.job.debug(Topic::Metrics, || {
            let line =
                |r: &Reading| format!("\n{} {:?}: {:?}", r.name.urn, r.name.labels, decoded(r));
            format!(
                "of {}:{}",
                program.id(),
                String::from_iter(readings.iter().map(line))
            )
        });
        if self.job.options.has(Key::Pedantic)
            && let Some(Reading { name, .. }) = readings.iter().find(|reading| {
                reading.name.urn.starts_with(USER_PREFIX) && decoded(reading).is_none()
            })
        {
            let fault = || format!("the payload of the metric {name:?} cannot be read.");
            self.job.tolerate(&[], fault);
        }
        readings
    }

    /// Python sends both forms. Then the full one is used, which needs no round trip.
    async fn all_readings(
        &self,
        full: Vec<MonitoringInfo>,
        short: BTreeMap<String, Bytes>,
    ) -> Vec<Reading> {
        let options = &self.job.options;
        let wants_short = options.has(Key::Pedantic) && !options.has(Key::NoShortIds);
        if wants_short && short.is_empty() && !full.is_empty() {
            let fault = "the worker reported metrics in the legacy form, with no short ids.";
            self.job.tolerate(&[], || fault.to_owned());
        }
        if !full.is_empty() && !wants_short {
            let reading = |info: MonitoringInfo| {
                let name = Arc::new(MetricName::of(&info, &self.job.plan)?);
                Some(Reading::new(name, &info.payload))
            };
            return full.into_iter().filter_map(reading).collect();
        }
        self.learn_names(short.keys()).await;
        let names = lock(&self.metric_names);
        let reading =
            |(id, payload): (&String, &Bytes)| Some(Reading::new(names.get(id)?.clone()?, payload));
        short.iter().filter_map(reading).collect()
    }

    async fn learn_names(&self, ids: impl Iterator<Item = &String>) {
        let monitoring_info_id: Vec<String> = {
            let names = lock(&self.metric_names);
            ids.filter(|id| !names.contains_key(*id)).cloned().collect()
        };
        if monitoring_info_id.is_empty() {
            return;
        }
        let request = MonitoringInfosMetadataRequest { monitoring_info_id };
        let reply = self.ask(Request::MonitoringInfos(request)).await;
        let Ok(Some(Response::MonitoringInfos(reply))) = reply else {
            let fault = || format!("the worker did not say what its short ids mean: {reply:?}");
            return self.job.tolerate(&[], fault);
        };
        let name = |info| MetricName::of(&info, &self.job.plan).map(Arc::new);
        let names = reply.monitoring_info.into_iter();
        lock(&self.metric_names).extend(names.map(|(id, info)| (id, name(info))));
    }
}
