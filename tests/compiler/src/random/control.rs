//! Branches, loops and exits.

use scoria_core::ir::{Flags, Label, Op, Type, Value};

use super::generator::{Features, Generator};
use super::values::{Item, Kind, Slot};

/// These two bound how long a program runs.
const MAX_REPEATS: u32 = 60;
pub(super) const MAX_COST: u32 = 1500;

/// An enclosing block.
#[derive(Clone)]
pub(super) struct Target {
    pub label: Label,
    pub slots: Vec<Slot>,
    /// The group never parts inside it, except where invocations end.
    pub together: bool,
    /// A jump to it ends the invocation.
    pub ends: bool,
}

impl Generator<'_, '_> {
    /// Opens a block, and makes it the innermost target.
    pub fn open(&mut self, slots: Vec<Slot>, together: bool, ends: bool) -> Target {
        let target = Target { label: self.b.begin_block(), slots, together, ends };
        self.targets.push(target.clone());
        target
    }

    pub fn close(&mut self) {
        let target = self.targets.pop().expect("a block is open");
        self.b.end();
        self.offer_params(&target.slots);
    }

    /// Up to `most` statements, and then a jump.
    pub fn leave(&mut self, target: &Target, most: u32, together: bool) {
        let (mark, outside) = (self.pool.len(), std::mem::replace(&mut self.together, together));
        self.sequence(most);
        let args = self.fill(&target.slots);
        self.close_scope(mark);
        if target.ends {
            self.output_digest();
        }
        self.pass(&args);
        self.b.jump(target.label);
        self.together = outside;
    }

    pub fn pass(&self, args: &[Value]) {
        args.iter().for_each(|&arg| self.b.arg(arg));
    }

    fn leave_if(&mut self, condition: Item, target: &Target, most: u32) {
        let flags = if self.chance(10) { Flags::COLD } else { Flags::empty() };
        self.b.begin_if(condition.value, flags);
        self.leave(target, most, self.together && condition.uniform);
        self.b.end();
    }

    fn guard(&mut self, must_be_uniform: bool) -> Item {
        if must_be_uniform { self.pick(Kind::BOOL, true) } else { self.pick_any(Kind::BOOL) }
    }

    /// An `if` with any number of `else if`s.
    pub fn branch(&mut self) {
        let (outside, together) = (self.together, self.together && self.chance(40));
        let slots = self.slots(3, together);
        let target = self.open(slots, together, false);
        self.together = together;
        let mark = self.pool.len();
        for _ in 0..self.choose(&[0, 1, 1, 1, 1, 2, 4]) {
            self.droppable(|this| {
                let (condition, most) = (this.guard(together), this.choose(&[0, 2, 5]));
                this.leave_if(condition, &target, most);
            });
        }
        let most = self.choose(&[0, 3, 5]);
        self.leave(&target, most, together);
        self.pool.truncate(mark);
        self.together = outside;
        self.close();
    }

    /// The blocks that the next statement may jump to.
    pub fn exits(&self) -> Vec<Target> {
        let allows = |target: &&Target| match target.ends {
            true => self.features.contains(Features::EARLY_END),
            false => self.features.contains(Features::EXITS) && (self.together || !target.together),
        };
        self.targets.iter().filter(allows).cloned().collect()
    }

    pub fn exit(&mut self) {
        let target = self.choose(&self.exits());
        let mut condition = self.guard(target.together && !target.ends);
        // An exit that most invocations take would leave little to test after it.
        if target.ends || self.rng.bool() {
            let rarer = self.fresh(Kind::BOOL, condition.uniform);
            condition.value = self.b.and(condition.value, rarer.value);
        }
        let most = self.choose(&[0, 0, 2]);
        self.leave_if(condition, &target, most);
    }

    pub fn can_repeat(&self) -> bool {
        self.repeats * 4 <= MAX_REPEATS && self.cost < MAX_COST
    }

    /// A count of trips, and a bound on it.
    fn trips(&mut self, must_be_uniform: bool) -> (Item, u32) {
        let room = MAX_REPEATS / self.repeats - 1;
        let most = self.choose(&[1, 2, 3, 3, 4, 7, 8, 15, 40]).min(room);
        if self.chance(35) {
            return (Item::new(self.b.u32(most), Kind::WORD, true), most);
        }
        let word = if must_be_uniform { self.pick(Kind::WORD, true) } else { self.pick_any(Kind::WORD) };
        (word.with(self.b.urem(word.value, most + 1)), most)
    }

    /// A loop that counts up or down from anywhere, testing at its top or its bottom.
    pub fn counted_loop(&mut self) {
        let (b, outside, together) = (self.b, self.together, self.together && self.chance(45));
        let (trips, most) = self.trips(together);
        let start = match self.rng.u32(..4) {
            0 if together => self.pick(Kind::WORD, true),
            0 => self.affine(),
            _ => Item::new(b.u32(self.choose(&[0, 0, 0, 1, 100])), Kind::WORD, true),
        };
        let step = self.choose(&[1, 1, 1, 2, -1, self.shape.group_invocations() as i32]);
        let limit = b.add(start.value, b.mul(trips.value, step));
        let test = if step > 0 { self.choose(&[Op::ULe, Op::SLe, Op::Eq]) } else { Op::Eq };
        let tests_first = test == Op::Eq || self.chance(60);
        // A test at the bottom may come a step past the limit, where the counter may have wrapped around.
        let done = |counter: Value| match tests_first {
            true => b.binary(test, limit, counter),
            false => b.sle(b.sub(limit, counter), 0),
        };
        let carried = self.slots(3, true);
        let firsts = self.fill(&carried);
        let results = self.slots(2, together);
        let flags = if self.chance(20) { Flags::BOUNDED } else { Flags::empty() };

        let label = b.begin_block();
        let target = Target { label, slots: results, together, ends: false };
        let (mark, repeats) = (self.pool.len(), self.repeats);
        (self.together, self.repeats) = (together, repeats * (most + 1));
        b.arg(start.value);
        self.pass(&firsts);
        b.begin_loop(flags);
        let counter = b.param(Type::B32);
        self.pool.push(Item { used: true, ..start.with(counter) });
        self.offer_params(&carried);
        // Nothing here jumps to the loop's block, so these values exist on every way to its end.
        if self.chance(30) {
            self.sequence(2);
        }
        let header = self.pool[mark..].to_vec();
        self.targets.push(target.clone());
        let uniform = start.uniform && trips.uniform;
        if tests_first {
            self.leave_if(Item::new(done(counter), Kind::BOOL, uniform), &target, 0);
        }
        self.sequence(6);
        let next = b.add(counter, step);
        let nexts = self.fill(&carried);
        let body_end = self.pool[mark..].to_vec();
        self.close_scope(mark);
        if !tests_first {
            self.pool.extend(body_end);
            self.leave_if(Item::new(done(next), Kind::BOOL, uniform), &target, 0);
            self.pool.truncate(mark);
        }
        b.arg(next);
        self.pass(&nexts);
        b.repeat();
        b.end();
        (self.together, self.repeats) = (outside, repeats);
        self.close();
        if self.uses(Features::LOOSE_USES, 70) {
            header.iter().for_each(|item| self.offer(item.value, item.kind, item.uniform && together));
        }
    }
}
