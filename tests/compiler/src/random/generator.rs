//! The generator's state, and the choice of statements.

use std::collections::BTreeSet;

use fastrand::Rng;
use scoria_core::ir::{Builder, Flags, Variable};

use super::buffers::Buffers;
use super::control::Target;
use super::cooperation::Exchange;
use super::functions::Function;
use super::limits::Limits;
use super::private::Array;
use super::values::Item;

bitflags::bitflags! {
    /// What a program may contain. Each seed has its own few, so that many programs are simple.
    #[derive(Clone, Copy)]
    pub(super) struct Features: u32 {
        const NARROW = 1 << 0;
        const WIDE = 1 << 1;
        const FLOATS = 1 << 2;
        const BRANCHES = 1 << 3;
        const LOOPS = 1 << 4;
        const EXITS = 1 << 5;
        const LOADS = 1 << 6;
        const CELLS = 1 << 7;
        const EDGES = 1 << 8;
        const VARIABLES = 1 << 9;
        const ARRAYS = 1 << 10;
        const BARRIERS = 1 << 11;
        const EARLY_END = 1 << 12;
        const ATOMICS = 1 << 13;
        const SUBGROUPS = 1 << 14;
        const CALLS = 1 << 15;
        const INDIRECT_CALLS = 1 << 16;
        const BUFFER_ARRAYS = 1 << 17;
        const ADDRESSES = 1 << 18;
        const PRESSURE = 1 << 19;
        const LOOSE_USES = 1 << 20;
    }
}

#[rustfmt::skip]
const GROUP_SIZES: &[[u32; 3]] = &[
    [1, 1, 1], [2, 1, 1], [3, 1, 1], [4, 4, 1], [8, 1, 1], [8, 8, 1], [10, 3, 2], [1, 64, 1], [2, 2, 2], [16, 1, 1],
    [20, 1, 1], [32, 2, 1], [64, 1, 1], [64, 1, 1], [96, 1, 1], [256, 1, 1], [16, 16, 1], [4, 1, 5],
];
const MAX_INVOCATIONS: u32 = 512;
const MAX_DEPTH: u32 = 6;

/// Whether a statement may come next, its weight, and what writes it.
type Choice<G> = (bool, u32, fn(&mut G));

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: [u32; 3],
    pub count: [u32; 3],
    pub base: [u32; 3],
}

impl Shape {
    fn new(rng: &mut Rng) -> Self {
        let size = GROUP_SIZES[rng.usize(..GROUP_SIZES.len())];
        let mut room = MAX_INVOCATIONS / size.iter().product::<u32>();
        let count = [37, 3, 2].map(|most| {
            let count = rng.u32(1..=room.min(most));
            room /= count;
            count
        });
        let base = [(); 3].map(|()| [0, 0, 0, 0, 1, 5, 65_000][rng.usize(..7)]);
        Self { size, count, base }
    }

    pub fn group_invocations(&self) -> u32 {
        self.size.iter().product()
    }

    pub fn invocations(&self) -> u32 {
        self.group_invocations() * self.count.iter().product::<u32>()
    }
}

pub(super) struct Generator<'a, 'w> {
    pub b: &'a Builder<'w>,
    pub rng: Rng,
    pub features: Features,
    pub limits: Limits,
    pub shape: Shape,
    dropped: &'a BTreeSet<u32>,
    pub statements: u32,
    /// Statements left to the current function.
    pub budget: u32,
    depth: u32,
    /// How often the next statement may run in one call of its function.
    pub repeats: u32,
    /// The sum of `repeats` over the function's statements so far, callees included.
    pub cost: u32,
    /// Whether every invocation of the group that has not ended gets here together.
    pub together: bool,
    pub in_entry: bool,
    pub pool: Vec<Item>,
    pub targets: Vec<Target>,
    pub arrays: Vec<Array>,
    pub functions: Vec<Function>,
    pub buffers: Buffers,
    pub all_shared: Vec<Exchange>,
    pub unused_shared: Vec<Exchange>,
    pub exchanges: Vec<Exchange>,
    /// Sums up what is observed but not stored.
    pub digest: Option<Variable>,
}

impl<'a, 'w> Generator<'a, 'w> {
    pub fn new(b: &'a Builder<'w>, limits: Limits, seed: u64, dropped: &'a BTreeSet<u32>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let percent = [15, 30, 50, 85][rng.usize(..4)];
        let features = limits.features(Features::all().iter().filter(|_| rng.u32(..100) < percent).collect());
        let shape = Shape::new(&mut rng);
        let buffers = Buffers::new(&mut rng, shape.invocations(), features, limits);
        Self {
            b,
            rng,
            features,
            limits,
            shape,
            dropped,
            statements: 0,
            budget: 0,
            depth: 0,
            repeats: 1,
            cost: 0,
            together: true,
            in_entry: false,
            pool: Vec::new(),
            targets: Vec::new(),
            arrays: Vec::new(),
            functions: Vec::new(),
            buffers,
            all_shared: Vec::new(),
            unused_shared: Vec::new(),
            exchanges: Vec::new(),
            digest: None,
        }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    /// As `chance`, if the program has the feature.
    pub fn uses(&mut self, feature: Features, percent: u32) -> bool {
        self.features.contains(feature) && self.chance(percent)
    }

    pub fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Takes the next statement's number, and tells whether that statement is to be kept.
    pub fn keeps_next(&mut self) -> bool {
        self.statements += 1;
        !self.dropped.contains(&(self.statements - 1))
    }

    pub fn droppable(&mut self, write: impl FnOnce(&mut Self)) {
        let kept = self.keeps_next();
        self.only_if(kept, write);
    }

    /// Unless `kept`, writes where the builder drops everything, and then makes constants of the new values.
    pub fn only_if(&mut self, kept: bool, write: impl FnOnce(&mut Self)) {
        if kept {
            return write(self);
        }
        let (b, mark) = (self.b, self.pool.len());
        let unreached = b.begin_block();
        b.begin_if(b.bool(false), Flags::empty());
        write(self);
        b.jump(unreached);
        b.end();
        b.jump(unreached);
        b.end();
        for item in &mut self.pool[mark..] {
            item.value = if item.kind.is_float { b.float(item.kind.ty, 1.5) } else { b.constant(item.kind.ty, 3) };
        }
    }

    /// Writes up to `most` statements, as far as the budget goes.
    pub fn sequence(&mut self, most: u32) {
        self.depth += 1;
        for _ in 0..self.rng.u32(most.div_ceil(3)..=most) {
            if self.budget != 0 {
                self.budget -= 1;
                self.cost += self.repeats;
                self.droppable(Self::statement);
            }
        }
        self.depth -= 1;
    }

    fn statement(&mut self) {
        let has = |feature| self.features.contains(feature);
        let nests = self.depth < MAX_DEPTH;
        let menu: &[Choice<Self>] = &[
            (true, 20, Self::arithmetic),
            (true, 4, Self::affine_value),
            (true, 2, Self::observe_any),
            (has(Features::BRANCHES) && nests, 7, Self::branch),
            (has(Features::LOOPS) && nests && self.can_repeat(), 5, Self::counted_loop),
            (nests && !self.exits().is_empty(), 5, Self::exit),
            (has(Features::PRESSURE) && nests, 1, Self::crowd),
            (has(Features::LOADS), 8, Self::load_input),
            (has(Features::LOADS), 2, Self::load_constant),
            (has(Features::CELLS) || has(Features::EDGES), 8, Self::access_cell),
            (has(Features::CELLS), 1, Self::store_once),
            (!self.arrays.is_empty(), 10, Self::access_array),
            (has(Features::ATOMICS), 3, Self::count),
            (has(Features::BARRIERS) && self.together && nests, 5, Self::exchange),
            (has(Features::BARRIERS), 1, Self::synchronise),
            (!self.exchanges.is_empty(), 8, Self::access_exchange),
            (has(Features::SUBGROUPS), 6, Self::subgroup),
            (!self.callable().is_empty(), 5, Self::call),
        ];
        let offered = menu.iter().filter(|(offered, ..)| *offered);
        let weighted: Vec<_> = offered.flat_map(|&(_, weight, write)| (0..weight).map(move |_| write)).collect();
        self.choose(&weighted)(self);
    }
}
