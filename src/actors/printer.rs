//! Writes a `run`'s rows to standard output. A pipe can block, so the printer has an arbiter to
//! itself.

use std::io::{self, Write};

use actix::prelude::*;

use super::events::{Event, Events};
use super::wiring::Print;
use crate::error::{Error, Result};
use crate::format::{Assembler, WriteFault};
use crate::storage::pipe;
use crate::storage::sinks::write_error;

pub struct Printer {
    /// The assembler is dropped at the end, or when the pipe's reader has gone.
    pub assembler: Option<Assembler>,
    /// A closed pipe ends the job only if there is no other sink.
    pub is_only_sink: bool,
    pub events: Events,
}

impl Actor for Printer {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        pipe::widen(io::stdout());
    }
}

impl Handler<Print> for Printer {
    type Result = ();

    fn handle(&mut self, message: Print, _: &mut Context<Self>) {
        let events = self.events.clone();
        let print = async {
            let is_end = matches!(message, Print::End);
            match self.print(message) {
                Err(Error::OutputClosed) if !self.is_only_sink => {}
                result => result?,
            }
            if is_end {
                self.events.send(Event::Printed);
            }
            Ok(())
        };
        futures::FutureExt::now_or_never(events.guard("the printer", print));
    }
}

impl Printer {
    fn print(&mut self, message: Print) -> Result<()> {
        let Some(mut assembler) = self.assembler.take() else { return Ok(()) };
        let mut out = io::stdout().lock();
        let written = match message {
            Print::Rows(mut chunk, _permit) => {
                assembler.add(&mut chunk, &mut out).map(|()| self.assembler = Some(assembler))
            }
            Print::End => {
                assembler.finish(&mut out).and_then(|()| out.flush().map_err(WriteFault::from))
            }
        };
        written.map_err(|fault| write_error("-", fault))
    }
}
