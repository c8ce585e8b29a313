//! The ordinary join as a function of some keys' rows. `watch` uses it where one row can change how
//! all the others of its key pair up, as with `match = "once"`.

use std::sync::Arc;

use super::distribution::Route;
use super::operator::Join;
use super::spec::JoinSpec;
use crate::ops::operator::{
    Emit, KeyFunction, KeyRows, Message, OpError, Operator, Port, Progress, Worker,
};

#[derive(Debug)]
pub struct BatchJoin(Arc<JoinSpec>);

impl BatchJoin {
    pub fn new(spec: &JoinSpec) -> Self {
        let mut spec = JoinSpec { streaming: false, right_changes: false, ..spec.clone() };
        spec.right.has_outlet = spec.tracks_right();
        // The rows without a partner are always wanted, since `status` counts them.
        spec.left.has_outlet = true;
        spec.left.layout.has_arrival_time = false;
        spec.right.layout.has_arrival_time = false;
        Self(Arc::new(spec))
    }
}

impl KeyFunction for BatchJoin {
    fn apply(&self, inputs: &[KeyRows], out: &mut Vec<Emit>) -> Result<(), OpError> {
        let mut join = Join::new(self.0.clone(), Route::Owner, Worker::ALONE);
        join.begin(&Arc::default());
        for port in [Port::Right, Port::Main] {
            join.push(
                Message::Rows(port, Arc::new(inputs[port as usize].rows.clone()), None),
                out,
            )?;
            join.close(port);
        }
        while join.step_alone(out)? != Progress::EpochDone {}
        Ok(())
    }
}
