//! Which of its streams a worker has open, for those who wait on that.

use tokio::sync::watch;

#[derive(Debug, Clone, Copy)]
pub enum Service {
    Provision,
    Control,
    Data,
    State,
    Logging,
}

#[derive(Debug, Default)]
pub struct Calls {
    /// By service.
    begun: [usize; 5],
    open: [usize; 5],
    retired: bool,
}

impl Calls {
    pub fn has_begun(&self, service: Service) -> bool {
        self.begun[service as usize] > 0
    }

    pub fn is_open(&self, service: Service) -> bool {
        self.open[service as usize] > 0
    }

    pub fn has_closed(&self, service: Service) -> bool {
        self.has_begun(service) && !self.is_open(service)
    }
}

#[derive(Debug, Default)]
pub struct Presence(watch::Sender<Calls>);

/// Counts as open until it is dropped.
pub struct Call(watch::Sender<Calls>, Service);

impl Presence {
    pub fn begin(&self, service: Service) -> Call {
        self.0.send_modify(|calls| {
            calls.begun[service as usize] += 1;
            calls.open[service as usize] += 1;
        });
        Call(self.0.clone(), service)
    }

    pub fn has_begun(&self, service: Service) -> bool {
        self.0.borrow().has_begun(service)
    }

    pub fn until<F>(&self, condition: F) -> impl Future<Output = ()> + use<F>
    where
        F: FnMut(&Calls) -> bool,
    {
        let mut calls = self.0.subscribe();
        async move { drop(calls.wait_for(condition).await) }
    }

    /// The runner is done with the worker. Any stream that is still open ends.
    pub fn retire(&self) {
        self.0.send_modify(|calls| calls.retired = true);
    }

    pub fn retired(&self) -> impl Future<Output = ()> + use<> {
        self.until(|calls| calls.retired)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.send_modify(|calls| calls.open[self.1 as usize] -= 1);
    }
}
