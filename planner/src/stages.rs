//! Turns fused steps into the stages of a plan: their kinds, programs and routes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fresnel_engine::encoding::{ElementFormat, Shape};
use fresnel_engine::large_group::LargeGroups;
use fresnel_engine::output::{Consumer, Route};
use fresnel_engine::stage::GroupingSpec;
use fresnel_engine::stage::{Kind, Port, Purpose, StageId, StageSpec, StatefulSpec, TimeDomain};
use fresnel_engine::state::StateSpec;
use fresnel_engine::window::WindowCoder;
use fresnel_engine::windowing::Merging;
use fresnel_proto::pipeline::state_spec::Spec;
use fresnel_proto::pipeline::{ParDoPayload, time_domain};
use fresnel_proto::urn::coder::STATE_BACKED_ITERABLE;
use fresnel_proto::urn::transform::*;

use crate::descriptor::{ProgramBuilder, Wire};
use crate::error::{InStep, refuse};
use crate::graph::{Graph, Step, is_multimap};
use crate::identity::Makers;
use crate::passes::fusion::Fused;
use crate::passes::watch;
use crate::side_inputs::SideInputs;
use crate::{
    Collection, Plan, PlannedStage, Program, Quirk, Result, Sdk, questions, strategy, value_type,
};

/// An annotation of a stateful step, from the Python package.
const CALLBACKS_TAKE_TIMERS: &str = "fresnel:callbacks_take_timers";

struct Builder<'p> {
    graph: Graph<'p>,
    makers: Makers,
    side_inputs: SideInputs,
    /// The stages that read each collection from the runner.
    readers: HashMap<String, Vec<Consumer>>,
    /// What those stages can all take, should the collection be a grouping's.
    large_groups: HashMap<String, LargeGroups>,
    scripted: HashSet<String>,
    grouped: HashSet<String>,
    precombined: HashSet<String>,
    /// Collections that the runner makes. One of the workers that read each reports its metrics.
    uncounted: HashSet<String>,
}

pub fn build(
    mut graph: Graph<'_>,
    fused: &[Fused],
    clock_script: Option<Vec<i64>>,
) -> Result<Plan> {
    let side_inputs = SideInputs::of(&mut graph)?;
    let streams = graph.steps.iter().filter(|step| step.urn() == TEST_STREAM);
    let groupings = graph.steps.iter().filter(|step| step.urn() == GROUP_BY_KEY);
    let precombines = graph.steps.iter().filter(|step| step.urn() == PRECOMBINE);
    let own = graph.steps.iter().filter(|step| step.environment.is_none());
    let mut builder = Builder {
        scripted: streams.flat_map(Step::outputs).cloned().collect(),
        grouped: groupings.flat_map(Step::outputs).cloned().collect(),
        precombined: precombines.flat_map(Step::outputs).cloned().collect(),
        uncounted: own.flat_map(Step::outputs).cloned().collect(),
        large_groups: HashMap::new(),
        makers: Makers::of(&graph),
        side_inputs,
        graph,
        readers: HashMap::new(),
    };
    // Last first, so that each stage knows all of its consumers.
    let mut stages = Vec::new();
    for (index, fused) in fused.iter().enumerate().rev() {
        let steps = fused.steps(&builder.graph);
        let stage = builder.stage(StageId(index), fused.input.as_deref(), &steps);
        stages.push(stage.in_step(steps[0].name())?);
    }
    stages.reverse();
    let graph = builder.graph;
    let by_name = graph.steps.iter().map(|step| (step.name(), step.name()));
    let by_id = graph.steps.iter().map(|step| (&step.id[..], step.name()));
    let names = by_name.chain(by_id);
    let names = names.map(|(label, name)| (label.to_owned(), name.to_owned()));
    let pairing = graph
        .steps
        .iter()
        .filter(|s| s.urn() == PAIR_WITH_RESTRICTION);
    Ok(Plan {
        untimed: pairing.map(|step| step.id.clone()).collect(),
        stages,
        clock_script,
        step_names: names.collect(),
        environments: graph.environments,
        collections: graph.collections.into_keys().collect(),
        invented_collections: graph.invented_collections,
    })
}

impl Builder<'_> {
    fn stage(&mut self, id: StageId, input: Option<&str>, steps: &[Step]) -> Result<PlannedStage> {
        let spec = self.spec(input, steps)?;
        // The runner's own stages always have their one output, read or not.
        let is_stored =
            |id: &&String| self.readers.contains_key(*id) || steps[0].environment.is_none();
        let outputs = steps.iter().flat_map(Step::outputs).filter(is_stored);
        let outputs: Vec<String> = outputs.cloned().collect();
        let mut routes = Vec::new();
        for output in &outputs {
            routes.push(Route {
                format: Wire::of(&mut self.graph, output)?.format,
                consumers: self.readers.get(output).cloned().unwrap_or_default(),
            });
        }
        let programs = match input {
            Some(input) => self.programs(id, &spec, input, steps, &outputs)?,
            None => Vec::new(),
        };
        let is_on_the_way = steps
            .iter()
            .any(|s| self.side_inputs.on_the_way.contains(&s.id));
        let main = input.map(|input| (input, Port::Main, spec.layout(), is_on_the_way));
        let sides = steps.iter().flat_map(Step::side_inputs).enumerate();
        let sides = sides.map(|(n, (_, input, _))| {
            let (side, is_traced) = self.side_inputs.get(input, false);
            (input.as_str(), Port::Side(n), side.layout(), is_traced)
        });
        for (input, port, layout, needs_origin) in Vec::from_iter(main.into_iter().chain(sides)) {
            let taken = self.large_groups_for(&spec, port, &steps[0]);
            let by_all = self.large_groups.entry(input.to_owned()).or_insert(taken);
            *by_all = taken.min(*by_all);
            let readers = self.readers.entry(input.to_owned()).or_default();
            readers.push(Consumer {
                stage: id,
                port,
                layout,
                needs_origin,
            });
        }
        let mut names: Vec<String> = steps.iter().map(|s| s.name().to_owned()).collect();
        names.dedup();
        let mut on_the_wire = |id: &str| {
            let coder = Wire::of(&mut self.graph, id)?.value_coder;
            let value_type = value_type::of_coder(&self.graph.coders, &coder);
            let id = id.to_owned();
            Ok(Collection { id, value_type })
        };
        Ok(PlannedStage {
            name: names[0].clone(),
            steps: names,
            input: input.map(&mut on_the_wire).transpose()?,
            outputs: outputs
                .iter()
                .map(|id| on_the_wire(id))
                .collect::<Result<_>>()?,
            identity: self.makers.identity(&self.graph, &spec, input, steps)?,
            spec,
            routes: routes.into(),
            programs: programs.into_iter().map(Arc::new).collect(),
        })
    }

    fn spec(&mut self, input: Option<&str>, steps: &[Step]) -> Result<StageSpec> {
        let root = &steps[0];
        let collection = match input {
            Some(input) => input,
            None => root.output()?,
        };
        let format = Wire::of(&mut self.graph, collection)?.format;
        let sides = steps.iter().flat_map(Step::side_inputs);
        let side_inputs = sides.map(|(_, id, side)| self.side_inputs.get(id, is_multimap(side)).0);
        let side_inputs = side_inputs.collect();
        Ok(StageSpec {
            kind: self.kind(root, collection, &format)?,
            scripted: self.scripted.contains(collection),
            needs_stable_input: root.pardo.iter().any(|p| p.requires_stable_input),
            format,
            side_inputs,
        })
    }

    fn kind(&mut self, root: &Step, collection: &str, format: &ElementFormat) -> Result<Kind> {
        Ok(match (root.urn(), &root.pardo) {
            (IMPULSE | TEST_STREAM, _)
                if format.window != WindowCoder::Global || !root.transform.inputs.is_empty() =>
            {
                refuse!("a source must have no input, and its output must be in the global window")
            }
            (IMPULSE, _) => Kind::Impulse,
            (TEST_STREAM, _) => Kind::TestStream(root.script.clone()),
            (GROUP_BY_KEY, _) => Kind::Grouping(Arc::new(GroupingSpec {
                windowing: strategy::windowing(&mut self.graph, collection)?,
                large_groups: self.large_groups(root.output()?),
                origin: self.side_inputs.groupings.get(&root.id).copied(),
                is_lifted: self.precombined.contains(collection),
            })),
            (WATCH_DEDUPLICATE, _) => {
                let bytes = Shape::pair(Shape::LengthPrefixed, Shape::LengthPrefixed);
                let output = Wire::of(&mut self.graph, root.output()?)?.format;
                match watch::native_mode(&root.transform, self.graph.options) {
                    Some(mode) if format.value == bytes && output == *format => Kind::Watch(mode),
                    _ => refuse!("it is not a form of Watch that this release of Fresnel knows"),
                }
            }
            (PROCESS_RESTRICTIONS, _) => Kind::Splittable {
                unbounded: root.outputs().any(|id| self.graph.is_unbounded(id)),
            },
            (_, Some(pardo)) if root.is_stateful() => {
                Kind::Stateful(Arc::new(self.stateful(root, pardo)?))
            }
            _ => Kind::Ordinary,
        })
    }

    /// What all the readers of a grouping's output can take.
    fn large_groups(&self, output: &str) -> LargeGroups {
        self.large_groups.get(output).copied().unwrap_or_default()
    }

    /// Only a worker that reads the groups straight from the runner can fetch their pages.
    fn large_groups_for(&self, spec: &StageSpec, port: Port, root: &Step) -> LargeGroups {
        let environment = root.environment.map(|id| &self.graph.environments[id.0]);
        let reads_straight = matches!(spec.kind, Kind::Ordinary) && port == Port::Main;
        let may_page = reads_straight && !self.graph.options.no_paging;
        match environment.filter(|reader| may_page && reader.can(STATE_BACKED_ITERABLE)) {
            None => LargeGroups::Inline,
            Some(_) if self.graph.options.page_all => LargeGroups::AllPaged,
            Some(reader) if reader.sdk.has(Quirk::ReadsPagedGroupsAlike) => LargeGroups::Paged,
            Some(_) => LargeGroups::PagedToFit,
        }
    }

    fn stateful(&mut self, step: &Step, pardo: &ParDoPayload) -> Result<StatefulSpec> {
        let sdk = step.environment.map_or(Sdk::Other, |id| self.graph.sdk(id));
        let mut state = StateSpec {
            bare_list_values: sdk.has(Quirk::WritesBareListValues),
            ..StateSpec::default()
        };
        for (id, spec) in &pardo.state_specs {
            let value = match &spec.spec {
                Some(Spec::MultimapSpec(spec)) => &spec.value_coder_id,
                Some(Spec::MapSpec(spec)) => &spec.value_coder_id,
                _ => continue,
            };
            state.uncached |= sdk.has(Quirk::MiscachesMultimaps)
                && matches!(spec.spec, Some(Spec::MultimapSpec(_)));
            if let Some(shape) = crate::state_values::shape(&mut self.graph.coders, value)? {
                state.multimap_values.insert(id.clone(), shape);
            }
        }
        let families = pardo
            .timer_family_specs
            .values()
            .map(|f| match f.time_domain() {
                time_domain::Enum::ProcessingTime => TimeDomain::Processing,
                _ => TimeDomain::Event,
            });
        let expiration = &pardo.on_window_expiration_timer_family_spec;
        let mut family_ids = pardo.timer_family_specs.keys();
        Ok(StatefulSpec {
            state: Arc::new(state),
            families: families.collect(),
            family_names: family_ids.clone().cloned().collect(),
            expiration_family: family_ids.position(|id| !id.is_empty() && id == expiration),
            lateness: strategy::lateness(self.graph.strategy(step.main_input()?)?),
            time_sorted: pardo.requires_time_sorted_input,
            timers_fire_on_reaching: sdk.has(Quirk::FiresTimersOnReaching),
            callbacks_take_timers: (step.transform.annotations).contains_key(CALLBACKS_TAKE_TIMERS),
        })
    }

    fn programs(
        &mut self,
        id: StageId,
        spec: &StageSpec,
        input: &str,
        steps: &[Step],
        outputs: &[String],
    ) -> Result<Vec<Program>> {
        let pages = self.grouped.contains(input)
            && self.large_groups_for(spec, Port::Main, &steps[0]) != LargeGroups::Inline;
        let counts_input = steps[0].environment.is_some() && self.uncounted.remove(input);
        let (graph, root) = (&mut self.graph, &steps[0]);
        let id = format!("stage-{}", id.0);
        let mut programs = Vec::new();
        if matches!(&spec.kind, Kind::Grouping(g) if g.windowing.merging == Merging::AskTheSdk) {
            programs.push(questions::merge_windows(graph, &id, input)?);
        }
        let Some(environment) = root.environment else {
            return Ok(programs);
        };
        let mut builder = ProgramBuilder::new(graph, id.clone(), Purpose::Process, environment);
        builder.pages_groups = pages;
        builder.counts_input = counts_input;
        programs.push(builder.run(input, steps, outputs)?);
        if let Kind::Splittable { .. } = spec.kind {
            let coder = graph.collection(input)?.coder_id.clone();
            let truncated = graph.add_collection(input, "truncated", coder)?;
            let mut truncate = root.part("truncate", TRUNCATE, input, &truncated);
            truncate.id = root.id.clone();
            let id = format!("{id}:truncate");
            let builder = ProgramBuilder::new(graph, id, Purpose::Truncate, environment);
            programs.push(builder.run(input, &[truncate], &[truncated])?);
        }
        for (index, (_, side, proto)) in steps.iter().flat_map(Step::side_inputs).enumerate() {
            if !spec.side_inputs[index].is_global() {
                let collections = [input, side.as_str()];
                let side_input = (index, proto);
                programs.push(questions::map_windows(
                    graph,
                    &id,
                    collections,
                    side_input,
                    environment,
                )?);
            }
        }
        Ok(programs)
    }
}
