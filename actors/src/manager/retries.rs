//! Runs a failed bundle's input again. The input itself counts its failures, so that no other
//! bundle's success can start the count anew.

use std::time::Duration;

use actix::prelude::*;

use super::{ElementManager, Failed};
use crate::job::Ending;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(10);

impl Handler<Failed> for ElementManager {
    type Result = ();

    fn handle(&mut self, Failed(id, failure): Failed, context: &mut Context<Self>) {
        let Some(earlier) = self
            .running
            .failures(id)
            .filter(|_| !self.cuts.is_suspending)
        else {
            return;
        };
        let (count, most) = (earlier + 1, self.job.options.retries);
        if count > most {
            return self.end(Ending::Failed(failure), context);
        }
        let text = format!("A bundle will run again, retry {count} of {most}. {failure}");
        self.job.warn(failure.steps.first(), text);
        let delay = FIRST_DELAY * (1 << earlier.min(10));
        context.run_later(delay.min(LONGEST_DELAY), move |manager, context| {
            manager.abort(id, true);
            manager.advance(context);
        });
    }
}
