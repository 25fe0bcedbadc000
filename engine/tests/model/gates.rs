//! Input that must be in a checkpoint before it is used.

use fresnel_engine::hold::Reason;
use fresnel_engine::stage::{BundleResult, Kind, Port, Signal};

use super::driver::*;

#[test]
fn stable_input_waits_for_a_checkpoint_that_has_it() {
    let mut spec = spec(Kind::Ordinary);
    spec.needs_stable_input = true;
    let mut driver = Driver::new(spec, PLENTY);
    driver.set(Signal::Checkpointing);
    driver.send(&[Event::new(0, 1, 0)]);
    driver.watermark(Port::Main, at(5));
    driver.stage.save().unwrap();
    driver.send(&[Event::new(0, 2, 5)]);
    driver.watermark(Port::Main, at(9));
    assert!(driver.start().is_none());

    driver.stage.handle_signal(Signal::Durable);
    let (id, first) = driver.start_bundle().unwrap();
    driver.commit(id, BundleResult::default());
    let status = driver.status();
    assert_eq!(values_of(&first), [1]);
    assert_eq!(
        (status.output_watermark, status.hold.reason),
        (at(5), Reason::Checkpoint)
    );

    driver.restart();
    assert_eq!(values_of(&driver.start_bundle().unwrap().1), [2]);
}
