//! Which invocations share a vector, and in what order the vectors of a run of groups go.

use core::mem::offset_of;

use super::Target;
use super::frame::Pointer;
use crate::abi::{GroupRun, KernelArguments};
use crate::ir::uniformity::Scope;
use crate::ir::{Builder, Class, Flags, Module, Op, Space, Type, Value};

/// Each row costs an access of its own, so narrower rows than this many to a vector are not worth it.
pub const MAX_ROWS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Nothing can tell the groups apart, so vectors run along whole rows of the dispatch.
    Packed,
    /// Group by group, each as rows of its first axis that is longer than one.
    Rows,
    /// Group by group, in the order of `LocalIndex`.
    Flat,
}

#[derive(Clone, Copy)]
pub struct Walk {
    pub lanes: u32,
    /// Lanes that run along one row of the group.
    pub row_lanes: u32,
    /// Vectors that make up a group. A group that is packed with others counts as one.
    pub subgroups: u32,
    order: Order,
    size: [u32; 3],
    subgroup_size: u32,
}

/// The two counters that say which vector is running.
#[derive(Clone, Copy)]
pub struct Position {
    /// The group's x; when packed, the row within the groups.
    pub outer: Value,
    /// The subgroup; when packed, the first lane's global x.
    pub inner: Value,
}

/// What a counter runs through. There is always a first step.
pub struct Steps {
    pub start: Value,
    pub end: Value,
    pub step: u32,
}

impl Walk {
    /// `widest` is how many registers a value may span before the code runs short of them.
    pub fn choose(module: &Module, target: Target, widest: u32) -> Self {
        let size = module.interface.group_size;
        let sees_subgroups = module
            .contains(|inst| inst.op.class() == Class::Subgroup || matches!(inst.op, Op::SubgroupId | Op::LaneIndex));
        // A group that waits in a loop for another would wait for ever in the same vector.
        let may_wait = module.contains(|inst| inst.op == Op::Loop)
            && module.contains(|inst| {
                matches!(inst.op, Op::Exchange | Op::CompareExchange | Op::Fence)
                    || inst.flags.contains(Flags::VOLATILE)
                    || inst.operands().iter().any(|&operand| module[operand].op == Op::Atomic)
            });
        let sees_groups = may_wait
            || module.contains(|inst| inst.op == Op::Barrier || matches!(inst.space, Space::Shared | Space::Engine));
        let sees_group_columns =
            module.contains(|inst| matches!((inst.op, inst.imm), (Op::LocalId | Op::GroupId | Op::LocalIndex, 0)));
        let along_x = size[0] > 1 || size == [1; 3];
        let order = if along_x && !sees_subgroups && !sees_groups { Order::Packed } else { Order::Rows };
        let native = target.lanes();
        let mut walk = Self { lanes: native, row_lanes: native, subgroups: 1, order, size, subgroup_size: native };

        let [width, height, depth] = walk.extent();
        if !sees_subgroups {
            // A vector that straddles groups makes their ids vary.
            let any_width = order == Order::Packed && !(sees_group_columns && width.is_multiple_of(native));
            while walk.lanes < native * widest && (any_width || width.is_multiple_of(2 * walk.lanes)) {
                walk.lanes *= 2;
            }
        }
        walk.row_lanes = walk.lanes;
        if order == Order::Packed {
            return walk;
        }
        if height * depth > 1 {
            walk.row_lanes = width.next_power_of_two().min(walk.lanes);
            // Subgroups must be runs of `LocalIndex`, which padding would break.
            let has_gaps = !width.is_multiple_of(walk.row_lanes) || (depth > 1 && !height.is_multiple_of(walk.rows()));
            if (sees_subgroups && has_gaps) || walk.rows() as usize > MAX_ROWS {
                (walk.order, walk.row_lanes) = (Order::Flat, walk.lanes);
            }
        }
        let [width, height, depth] = walk.extent();
        walk.subgroups = width.div_ceil(walk.row_lanes) * height.div_ceil(walk.rows()) * depth;
        walk
    }

    pub fn rows(&self) -> u32 {
        self.lanes / self.row_lanes
    }

    pub fn scope(&self) -> Scope {
        Scope::Lanes { row_lanes: self.row_lanes, rows: self.rows() }
    }

    /// The shortest run of groups that leaves no lane idle.
    pub fn groups_per_vector(&self) -> u32 {
        if self.order == Order::Packed { (self.lanes >> self.size[0].trailing_zeros()).max(1) } else { 1 }
    }

    pub fn vectors_per_group(&self) -> u32 {
        let [width, height, depth] = self.size;
        if self.order == Order::Packed { width.div_ceil(self.lanes) * height * depth } else { self.subgroups }
    }

    /// Axes of one invocation that come before the first longer one.
    fn skipped_axes(&self) -> usize {
        self.size.iter().position(|&length| length > 1).unwrap_or(0)
    }

    /// The group's size along the axes that it is walked by.
    fn extent(&self) -> [u32; 3] {
        let mut extent = self.size;
        extent.rotate_left(self.skipped_axes());
        if self.order == Order::Flat { [extent.iter().product(), 1, 1] } else { extent }
    }

    pub fn outer_steps(&self, b: &Builder) -> Steps {
        if self.order == Order::Packed {
            return Steps { start: b.u32(0), end: b.u32(self.size[1] * self.size[2]), step: 1 };
        }
        let (start, end) = run_bounds(b);
        Steps { start, end, step: 1 }
    }

    pub fn inner_steps(&self, b: &Builder) -> Steps {
        if self.order != Order::Packed {
            return Steps { start: b.u32(0), end: b.u32(self.subgroups), step: 1 };
        }
        let (start, end) = run_bounds(b);
        Steps { start: b.mul(start, self.size[0]), end: b.mul(end, self.size[0]), step: self.lanes }
    }

    /// Whether a lane stands for an invocation.
    pub fn is_real(&self, b: &Builder, at: Position) -> Value {
        let below = |index, length: u32, chunk| {
            if length.is_multiple_of(chunk) { b.bool(true) } else { b.ult(index, length) }
        };
        if self.order != Order::Packed {
            let ([x, y, _], [width, height, _]) = (self.place_in_group(b, at), self.extent());
            b.and(below(x, width, self.row_lanes), below(y, height, self.rows()))
        } else if self.size[0].is_multiple_of(self.lanes) {
            b.bool(true)
        } else {
            b.ult(b.add(at.inner, b.input(Op::LaneIndex, 0)), self.inner_steps(b).end)
        }
    }

    /// Coordinates within [`Walk::extent`].
    fn place_in_group(&self, b: &Builder, at: Position) -> [Value; 3] {
        let ([width, height, depth], lane) = (self.extent(), b.input(Op::LaneIndex, 0));
        let [x, y, z] = unflatten(b, at.inner, [width.div_ceil(self.row_lanes), height.div_ceil(self.rows()), depth]);
        if self.rows() == 1 {
            return [b.add(b.mul(x, self.lanes), lane), y, z];
        }
        [b.urem(lane, self.row_lanes), b.add(b.mul(y, self.rows()), b.udiv(lane, self.row_lanes)), z]
    }

    /// The value of a built-in input; `None` if `op` is not one that depends on the walk.
    pub fn input(&self, b: &Builder, op: Op, axis: usize, at: Position) -> Option<Value> {
        let input = |op, axis| self.input(b, op, axis, at);
        let packed_x = self.order == Order::Packed && axis == 0;
        Some(match op {
            Op::GlobalId if packed_x => b.add(at.inner, b.input(Op::LaneIndex, 0)),
            Op::GlobalId => b.add(b.mul(input(Op::GroupId, axis)?, self.size[axis]), input(Op::LocalId, axis)?),
            Op::GroupId if packed_x => b.udiv(input(Op::GlobalId, 0)?, self.size[0]),
            Op::GroupId if axis == 0 => at.outer,
            Op::GroupId => Pointer::run(b).at((offset_of!(GroupRun, first) + 4 * axis) as i32).read(b, Type::B32),
            Op::GroupCount => Pointer::arguments(b)
                .at((offset_of!(KernelArguments, group_count) + 4 * axis) as i32)
                .read(b, Type::B32),
            Op::LocalId if self.size[axis] == 1 => b.u32(0),
            // In this form, a global id that the shader rebuilds from its parts simplifies.
            Op::LocalId if packed_x => b.sub(input(Op::GlobalId, 0)?, b.mul(input(Op::GroupId, 0)?, self.size[0])),
            Op::LocalId => match self.order {
                Order::Packed => unflatten(b, at.outer, [1, self.size[1], self.size[2]])[axis],
                Order::Rows => self.place_in_group(b, at)[axis - self.skipped_axes()],
                Order::Flat => unflatten(b, self.place_in_group(b, at)[0], self.size)[axis],
            },
            Op::LocalIndex if self.order == Order::Packed => {
                b.add(b.mul(at.outer, self.size[0]), input(Op::LocalId, 0)?)
            }
            Op::LocalIndex => {
                let ([x, y, z], [width, height, _]) = (self.place_in_group(b, at), self.extent());
                if self.subgroups * self.lanes == self.size.iter().product() {
                    b.add(b.mul(at.inner, self.lanes), b.input(Op::LaneIndex, 0))
                } else {
                    b.add(b.mul(b.add(b.mul(z, height), y), width), x)
                }
            }
            Op::SubgroupId => at.inner,
            Op::SubgroupSize => b.u32(self.subgroup_size),
            _ => return None,
        })
    }
}

fn run_bounds(b: &Builder) -> (Value, Value) {
    let [first, count] = [offset_of!(GroupRun, first), offset_of!(GroupRun, count)]
        .map(|field| Pointer::run(b).at(field as i32).read(b, Type::B32));
    (first, b.add(first, count))
}

/// The coordinates of an index into a box of this size.
fn unflatten(b: &Builder, index: Value, [width, height, depth]: [u32; 3]) -> [Value; 3] {
    let part = |length: u32, below: u32, is_last: bool| match b.udiv(index, below) {
        _ if length == 1 => b.u32(0),
        quotient if is_last => quotient,
        quotient => b.urem(quotient, length),
    };
    [part(width, 1, height * depth == 1), part(height, width, depth == 1), part(depth, width * height, true)]
}
