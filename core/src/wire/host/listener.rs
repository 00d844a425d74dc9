//! The host's thread, which hears the card and notices its silence.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::fence;

use zerocopy::{IntoBytes, TryFromBytes};

use super::{ASKED, Client, PATIENCE_SECONDS};
use crate::platform::{Platform, Task};
use crate::wire::protocol::{self, Failure, News, Notice, Verb};
use crate::wire::{Fault, HostLink, SECOND};

impl<P: Platform, L: HostLink> Task for Client<P, L> {
    fn run(&self) {
        if !P::contain(|| self.hear_all().unwrap_or_else(|fault| self.fail(fault))) {
            self.queue.lose("the driver panicked");
        }
        self.queue.serve(self.runner());
    }
}

impl<P: Platform, L: HostLink> Client<P, L> {
    fn hear_all(&self) -> Result<(), Fault> {
        // Counted rather than timed, since this process may have been the one that stood still.
        let mut silent_seconds = 0;
        while self.queue.check().is_ok() {
            match self.link.wait_to_receive(P::now() + SECOND) {
                Ok(()) => {
                    silent_seconds = 0;
                    let deadline = P::now() + PATIENCE_SECONDS * SECOND;
                    self.hear(protocol::receive::<_, { size_of::<Notice>() }>(&self.link, deadline)?)?;
                }
                Err(Fault::Timeout) if !self.is_busy() && self.reply.load(Acquire) != ASKED => silent_seconds = 0,
                Err(Fault::Timeout) if silent_seconds + 1 < PATIENCE_SECONDS => {
                    silent_seconds += 1;
                    self.tell(Verb::Ping.into(), &[]);
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn hear(&self, Notice { news, value }: Notice) -> Result<(), Fault> {
        match news {
            News::Reply if value < ASKED => {
                self.reply.compare_exchange(ASKED, value, Release, Relaxed).or(Err(Fault::Malformed))?;
                self.queue.announce();
            }
            News::Progress if value == 0 => {
                let heard = &self.status()?.heard;
                heard.store(heard.load(Relaxed) + 1, Release);
                // A card that saw the old count may leave out a notice, trusting this look to see its news.
                fence(SeqCst);
                self.queue.serve(self.runner());
            }
            News::Alive if value == 0 => {}
            News::Lost => {
                self.queue.lose(Failure::try_read_from_bytes(value.as_bytes()).or(Err(Fault::Malformed))?.explain())
            }
            _ => return Err(Fault::Malformed),
        }
        Ok(())
    }
}
