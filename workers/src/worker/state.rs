//! Answers one bundle's state requests, from its lease, its side inputs and its large groups.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use fresnel_engine::large_group::LargeGroup;
use fresnel_engine::side_input::{Query, SideInputViews};
use fresnel_engine::stage::StageId;
use fresnel_engine::state::{Address, Operation, Page, StateLease, Target};
use fresnel_engine::{Error, Result};
use fresnel_planner::Program;
use fresnel_proto::fn_api::process_bundle_request::{CacheToken, cache_token};
use fresnel_proto::fn_api::state_key::Type as Key;
use fresnel_proto::fn_api::{OrderedListRange, StateGetResponse, StateRequest};
use fresnel_proto::fn_api::{state_request::Request, state_response::Response};

use super::lock;
use fresnel_coordinator::Assignment;

const WHOLE_LIST: OrderedListRange = OrderedListRange {
    start: i64::MIN,
    end: i64::MAX,
};

pub struct BundleState {
    stage: StageId,
    epoch: u64,
    program: Arc<Program>,
    lease: Mutex<Option<StateLease>>,
    side_inputs: Vec<Arc<SideInputViews>>,
    large_groups: Vec<Arc<Vec<LargeGroup>>>,
}

impl BundleState {
    pub fn new(assignment: &mut Assignment, program: Arc<Program>, epoch: u64) -> Arc<Self> {
        Arc::new(Self {
            stage: assignment.stage,
            epoch,
            program,
            lease: Mutex::new(assignment.bundle.state.take()),
            side_inputs: std::mem::take(&mut assignment.bundle.side_inputs),
            large_groups: std::mem::take(&mut assignment.bundle.large_groups),
        })
    }

    pub fn take_lease(&self) -> Option<StateLease> {
        lock(&self.lease).take()
    }

    /// A token stays the same for as long as what a worker has cached under it is right.
    pub fn cache_tokens(&self) -> Vec<CacheToken> {
        let token = |kind, name: String| CacheToken {
            r#type: Some(kind),
            token: Bytes::from(format!("{}.{name}", self.stage.0)),
        };
        let sides = self.program.side_inputs.iter().zip(&self.side_inputs);
        let sides = sides.enumerate().map(|(index, ((step, name), views))| {
            let kind = cache_token::Type::SideInput(cache_token::SideInput {
                transform_id: step.clone(),
                side_input_id: name.clone(),
            });
            token(kind, format!("{index}.{}", views.version()))
        });
        let cached = lock(&self.lease)
            .as_ref()
            .is_some_and(StateLease::may_be_cached);
        let user_state = cached.then(|| {
            let kind = cache_token::Type::UserState(cache_token::UserState {});
            token(kind, self.epoch.to_string())
        });
        sides.chain(user_state).collect()
    }

    pub fn serve(&self, request: &StateRequest) -> Result<Response> {
        let key = request
            .state_key
            .as_ref()
            .and_then(|key| key.r#type.as_ref());
        let (Some(key), Some(request)) = (key, &request.request) else {
            return Err(Error::Protocol(
                "a state request has no key or no operation",
            ));
        };
        let operation = match request {
            Request::Get(get) => Operation::Get {
                token: &get.continuation_token,
            },
            Request::Append(append) => Operation::Append(&append.data),
            Request::Clear(_) => Operation::Clear,
        };
        let page = self.apply(key, operation)?;
        Ok(match request {
            Request::Get(_) => Response::Get(StateGetResponse {
                continuation_token: page.token,
                data: page.data,
            }),
            Request::Append(_) => Response::Append(Default::default()),
            Request::Clear(_) => Response::Clear(Default::default()),
        })
    }

    fn apply(&self, key: &Key, operation: Operation<'_>) -> Result<Page> {
        // The messages have fields of the same names, and no type in common.
        macro_rules! side {
            ($key:ident, $query:expr) => {{
                let name = (&$key.transform_id[..], &$key.side_input_id[..]);
                self.read_side_input(name, &$key.window, $query, operation)
            }};
        }
        macro_rules! user {
            ($key:ident, $target:expr) => {{
                let address = Address {
                    state_id: &$key.user_state_id,
                    window: &$key.window,
                    key: &$key.key,
                };
                self.apply_to_lease(address, $target, operation)
            }};
        }
        match key {
            Key::IterableSideInput(key) => side!(key, Query::Values),
            Key::MultimapSideInput(key) => side!(key, Query::ValuesOf { key: &key.key }),
            Key::MultimapKeysSideInput(key) => side!(key, Query::Keys),
            Key::MultimapKeysValuesSideInput(key) => side!(key, Query::Entries),
            Key::BagUserState(key) => user!(key, Target::Bag),
            Key::MultimapKeysUserState(key) => user!(key, Target::MapKeys),
            Key::MultimapEntriesUserState(key) => user!(key, Target::MapEntries),
            Key::MultimapUserState(key) => {
                let map_key = &key.map_key;
                user!(key, Target::MapValues { map_key })
            }
            Key::OrderedListUserState(key) => {
                let OrderedListRange { start, end } = key.range.unwrap_or(WHOLE_LIST);
                user!(key, Target::OrderedList { start, end })
            }
            Key::Runner(key) => self.read_group(&key.key, operation),
        }
    }

    fn read_group(&self, name: &[u8], operation: Operation<'_>) -> Result<Page> {
        let mut groups = self.large_groups.iter();
        match (
            groups.find_map(|each| LargeGroup::find(each, name)),
            operation,
        ) {
            (Some(group), Operation::Get { token }) => group.page(token),
            _ => Err(Error::Protocol(
                "it asked for an iterable that it was not sent",
            )),
        }
    }

    fn apply_to_lease(
        &self,
        address: Address<'_>,
        target: Target<'_>,
        operation: Operation<'_>,
    ) -> Result<Page> {
        match &mut *lock(&self.lease) {
            Some(lease) => lease.serve(address, target, operation),
            None => Err(Error::Protocol("it used state in a step that has none")),
        }
    }

    fn read_side_input(
        &self,
        name: (&str, &str),
        window: &[u8],
        query: Query<'_>,
        operation: Operation<'_>,
    ) -> Result<Page> {
        let mut sides = self.program.side_inputs.iter().zip(&self.side_inputs);
        let side = sides.find(|((step, id), _)| (step.as_str(), id.as_str()) == name);
        match (side, operation) {
            (Some((_, views)), Operation::Get { token }) => views.get(window, query, token),
            (Some(_), _) => Err(Error::Protocol("it wrote to a side input")),
            (None, _) => Err(Error::Protocol("it read a side input that does not exist")),
        }
    }
}
