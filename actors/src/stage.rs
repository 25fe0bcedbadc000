//! The actor around one stage's state machine. It speaks only when spoken to.

use std::sync::Arc;

use actix::prelude::*;
use fresnel_coordinator::observation::Inspection;
use fresnel_coordinator::{Event, Input, PANICKED, PanicGuard, Topology, Turn};
use fresnel_engine::Result;
use fresnel_engine::sample::Sampler;
use fresnel_engine::snapshot::Snapshot;
use fresnel_engine::stage::{self as engine, Inventory, Port, StageId};
use tokio::sync::oneshot;

use crate::messages::{ManagerEvent, guard};
use crate::runtime::Runtime;

#[derive(Message)]
#[rtype("()")]
pub struct TakeTurn(pub Turn);

/// Is no turn, and changes nothing.
#[derive(Message)]
#[rtype("()")]
pub struct Inspect(pub oneshot::Sender<Inspection>);

/// Is no turn. The snapshot has all the turns that were sent before it.
#[derive(Message)]
#[rtype("()")]
pub struct Save(pub oneshot::Sender<Result<Snapshot>>);

pub struct Stage {
    topology: Arc<Topology>,
    runtime: Arc<Runtime>,
    /// Absent while another thread has it, and after a panic there.
    machine: Option<Box<dyn engine::Stage>>,
    sampler: Arc<Sampler>,
    /// Kept until the next turn.
    inventory: Option<Inventory>,
    manager: Recipient<ManagerEvent>,
    guard: PanicGuard,
}

impl Stage {
    pub fn start_for(
        id: StageId,
        machine: Box<dyn engine::Stage>,
        topology: &Arc<Topology>,
        runtime: &Arc<Runtime>,
        manager: Recipient<ManagerEvent>,
    ) -> Addr<Self> {
        let stage = Self {
            topology: topology.clone(),
            runtime: runtime.clone(),
            machine: Some(machine),
            sampler: Arc::default(),
            inventory: None,
            guard: guard(Some(&topology.stages[id.0].name), manager.clone()),
            manager,
        };
        Self::start_in_arbiter(runtime.arbiter(), |_| stage)
    }

    fn sample(&mut self, turn: &Turn) {
        let format = &self.topology.stages[turn.stage.0].spec.format;
        for input in &turn.inputs {
            if let Input::Batches(Port::Main, batches) = input
                && self.sampler.is_due(turn.now.wall)
            {
                Arc::make_mut(&mut self.sampler).look(batches, format, turn.now.wall);
            }
        }
    }

    /// For work that may spill, read back or compact. This stage's mailbox waits, and the other
    /// actors on its thread go on.
    fn off_thread(
        &mut self,
        work: impl FnOnce(&mut dyn engine::Stage) + Send + 'static,
        context: &mut Context<Self>,
    ) {
        let Some(mut machine) = self.machine.take() else {
            return;
        };
        let lent = self.runtime.io.spawn_blocking(|| {
            work(&mut *machine);
            machine
        });
        context.wait(lent.into_actor(self).map(|back, stage, _| match back {
            Ok(machine) => stage.machine = Some(machine),
            Err(_) => stage.guard.fail(PANICKED),
        }));
    }
}

impl Actor for Stage {
    type Context = Context<Self>;
}

impl Handler<TakeTurn> for Stage {
    type Result = ();

    fn handle(&mut self, TakeTurn(turn): TakeTurn, context: &mut Context<Self>) {
        if self.runtime.is_observed {
            self.sample(&turn);
        }
        self.inventory = None;
        let (topology, governor) = (self.topology.clone(), &self.runtime.governor);
        let is_side = |input: &Input| matches!(input, Input::Batches(Port::Side(_), _));
        let may_touch_disk = governor.is_nearly_full()
            || topology.store.usage().spilled > 0
            || turn.inputs.iter().any(is_side);
        let manager = self.manager.clone();
        let work = move |machine: &mut dyn engine::Stage| {
            let report = turn.apply(machine, &topology);
            manager.do_send(ManagerEvent::Plain(Event::Reported(report)));
        };
        match &mut self.machine {
            Some(machine) if !may_touch_disk => work(&mut **machine),
            _ => self.off_thread(work, context),
        }
    }
}

impl Handler<Save> for Stage {
    type Result = ();

    fn handle(&mut self, Save(reply): Save, context: &mut Context<Self>) {
        self.off_thread(|machine| drop(reply.send(machine.save())), context);
    }
}

impl Handler<Inspect> for Stage {
    type Result = ();

    fn handle(&mut self, Inspect(reply): Inspect, _: &mut Context<Self>) {
        if self.inventory.is_none() {
            self.inventory = self.machine.as_ref().map(|machine| machine.inventory());
        }
        let inspection = Inspection {
            inventory: self.inventory.clone().unwrap_or_default(),
            sampler: self.sampler.clone(),
        };
        reply.send(inspection).ok();
    }
}
