//! Both halves of a session, with the interpreter as the card's processor.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use scoria_core::abi::Isa;
use scoria_core::caps;
use scoria_core::command::{BindKernel, SetUse};
use scoria_core::engine::Engine;
use scoria_core::kernels::{Transfer, Unit};
use scoria_core::pipeline::{self, Debug, Request, Source};
use scoria_core::queue::{Block, Error, LastUse, Step};
use scoria_core::wire::{self, Client};

use crate::link::{self, End, Shared, Tally};
use crate::stream::{Stream, record};

pub const HOST_BYTES: u64 = 100 << 20;
const INTERPRETER: Isa = Isa::Interpreter { subgroup_size: 16 };

/// Runs `host` against a card, and checks that the card has let go of all its memory by the end.
pub fn with_card(host: impl FnOnce(End, &Tally, &Tally)) {
    let (host_tally, card_tally) = (Tally::default(), Tally::default());
    let (host_end, card_end) = link::pair(&host_tally, &card_tally);
    thread::scope(|scope| {
        let card = scope.spawn(move || {
            // SAFETY: the engine stays here until it is stopped, and the tests compile for the interpreter.
            unsafe {
                let engine = Engine::<Shared>::new(&caps::PHI, INTERPRETER, 3).unwrap();
                wire::serve(&engine, &card_end);
                engine.stop();
            }
        });
        host(host_end, &host_tally, &card_tally);
        // The scope does not wait for the thread to free its own storage, which would look like a leak.
        card.join().unwrap();
    });
    assert_eq!(card_tally.shared_bytes.load(Relaxed), 0);
}

pub struct Rig<'t> {
    pub client: Client<Shared, End<'t>>,
    last_use: LastUse,
}

pub fn with_session(test: impl FnOnce(&Rig, &Tally, &Tally)) {
    with_card(|end, host, card| {
        with_client(end, |rig| {
            let [copy, fill] = [Transfer::Copy, Transfer::Fill]
                .map(|kind| rig.load(Source::Transfer(kind(Unit::Word)), SetUse::default()));
            rig.client.equip(copy, fill);
            test(rig, host, card);
        });
    });
}

pub fn with_client(end: End, test: impl FnOnce(&Rig)) {
    let rig = Rig { client: Client::open(end, true, HOST_BYTES).unwrap(), last_use: LastUse::default() };
    // SAFETY: the rig stays here, and stops the client when it is dropped.
    assert!(unsafe { rig.client.listen() });
    test(&rig);
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        self.client.stop();
    }
}

impl Rig<'_> {
    /// The interpreter's code, with what the card's compiler finds of its buffers.
    pub fn load(&self, source: Source, sets: SetUse) -> BindKernel {
        let request = |isa| Request { source, isa, debug: Debug::VALIDATE, is_memory_padded: true };
        let mut workspace: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(request(Isa::Imci).workspace_bytes());
        let for_card = pipeline::compile(&request(Isa::Imci), &mut workspace, &mut String::new()).unwrap();
        let (uses, group_cost) = (for_card.uses, for_card.info.group_cost);
        let mut kernel = pipeline::compile(&request(INTERPRETER), &mut workspace, &mut String::new()).unwrap();
        kernel.info.group_cost = group_cost;
        let code = self.client.load(kernel.code, &uses).unwrap();
        BindKernel::new(code.address, code.bytes, kernel.info, sets)
    }

    /// Submits the streams one by one, calls `meanwhile`, and waits for them all.
    pub fn run_with(&self, streams: &[Stream], meanwhile: impl FnOnce()) -> Result<(), Error> {
        let (queue, runner) = (self.client.queue(), self.client.runner());
        let submitted = streams.iter().try_for_each(|stream| {
            let step = Step::Execute { stream: stream.words(), cost: stream.cost(), last_use: &self.last_use };
            // SAFETY: the streams outlive their steps, and the card checks their addresses.
            unsafe { queue.submit(runner, 1, [step].into_iter()) }
        });
        meanwhile();
        submitted.and(queue.wait_idle(runner)).inspect_err(|_| queue.abandon(runner))
    }

    pub fn run(&self, commands: impl FnOnce(&mut Stream)) -> Result<(), Error> {
        self.run_with(&[record(commands)], || {})
    }
}

pub fn read<T: Copy>(block: &Block) -> Vec<T> {
    // SAFETY: the tests read only the host's blocks, as numbers, while the card is idle.
    unsafe { std::slice::from_raw_parts(block.host_pointer().cast(), block.bytes as usize / size_of::<T>()) }.to_vec()
}

pub fn write<T: Copy>(block: &Block, items: &[T]) {
    assert!(block.host_address != 0 && size_of_val(items) as u64 <= block.bytes);
    // SAFETY: the items fit the block.
    unsafe { block.host_pointer().cast::<T>().copy_from(items.as_ptr(), items.len()) }
}
