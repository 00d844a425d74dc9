//! Cooperative matrices. A subgroup's lanes run down each column, and an invocation's share is a long vector.

use spirv::{CooperativeMatrixLayout, CooperativeMatrixOperands, Op as Spv, Scope};

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::layout::{Layout, Place};
use super::pointers::Pointer;
use super::reader::Operands;
use super::translator::Translator;
use super::types::{Kind, Number, TypeId, TypeInfo};
use super::values::{MISMATCH, Numbers, Object, WRONG_RESULT};
use crate::ir::{Inst, Op, Type, Value};

/// The size of a matrix. Its rows are a whole number of subgroups.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tile {
    rows: u32,
    columns: u32,
}

/// Where a matrix is in memory.
struct Placement {
    tile: Tile,
    start: Pointer,
    is_by_rows: bool,
    /// From one row or column to the next, in `unit`s of bytes.
    stride: Value,
    unit: u32,
    element_bytes: u32,
}

impl Translator<'_, '_, '_> {
    pub(super) fn tile_type(&mut self, operands: Operands) -> Result<TypeInfo> {
        let [element, scope, rows, columns] = operands.take()?;
        let (element, lanes) = (self.ids.ty(element)?, self.subgroup_size);
        let tile = Tile { rows: self.constant_u32(rows)?, columns: self.constant_u32(columns)? };
        let info = *self.info(element);
        let is_number = matches!(info.kind, Kind::Scalar) && !matches!(info.number, Some((Number::Bool, _)));
        require(is_number, "a cooperative matrix is not made of numbers")?;
        let len = (tile.rows / lanes).saturating_mul(tile.columns);
        let fits = tile.rows.is_multiple_of(lanes) && (1..=Numbers::CAPACITY as u32).contains(&len);
        if !fits || self.constant_u32(scope)? != Scope::Subgroup as u32 {
            return Cause::Unsupported("a cooperative matrix of this size or scope").into();
        }
        Ok(TypeInfo { tile: Some(tile), ..info.repeated(Kind::Vector { element, len }, len) })
    }

    fn tile(&self, ty: TypeId) -> Result<Tile> {
        Ok(self.info(ty).tile.ok_or(Cause::Invalid("a cooperative matrix was expected"))?)
    }

    pub(super) fn cooperate(&mut self, operation: Operation) -> Result {
        match operation.op {
            Spv::CooperativeMatrixLoadKHR => self.load_tile(operation),
            Spv::CooperativeMatrixMulAddKHR => self.multiply_tiles(operation),
            _ => {
                let ty = self.ids.ty(operation.operands.take::<1>()?[0])?;
                self.tile(ty)?;
                self.define(operation, &[self.b.u32(self.info(ty).scalars)])
            }
        }
    }

    /// `rest` are the layout, the stride and the memory operands.
    fn place_tile(&mut self, ty: TypeId, start: u32, rest: Operands) -> Result<Placement> {
        let ([layout, stride], rest) = rest.split()?;
        let (tile, start) = (self.tile(ty)?, self.qualified(start, rest)?);
        let (Kind::Vector { element, .. }, Kind::Scalar | Kind::Vector { .. }) =
            (self.info(ty).kind, self.info(start.place.ty).kind)
        else {
            return Cause::Invalid("a cooperative matrix is not in an array of scalars or vectors").into();
        };
        let is_by_rows = match CooperativeMatrixLayout::from_u32(self.constant_u32(layout)?) {
            Some(CooperativeMatrixLayout::RowMajorKHR) => true,
            Some(CooperativeMatrixLayout::ColumnMajorKHR) => false,
            _ => return Cause::Unsupported("this layout of a cooperative matrix").into(),
        };
        require(
            start.place.layout != Layout::Private,
            "a cooperative matrix is loaded from or stored to private memory",
        )?;
        let stride = self.amount(stride, Type::B32)?;
        let [unit, element_bytes] = [start.place.ty, element].map(|ty| self.info(ty).sizes[Layout::Packed]);
        let start = Pointer { place: Place { ty: element, matrix_stride: None, ..start.place }, ..start };
        Ok(Placement { tile, start, is_by_rows, stride, unit, element_bytes })
    }

    /// Where one of an invocation's elements is.
    fn element(&self, placement: &Placement, index: u32) -> Pointer {
        let &Placement { tile, start: mut pointer, is_by_rows, stride, unit, element_bytes } = placement;
        let (b, parts) = (self.b, tile.rows / self.subgroup_size);
        let (lane, row, column) = (b.input(Op::LaneIndex, 0), index % parts * self.subgroup_size, index / parts);
        for (count, is_strided) in [(lane, is_by_rows), (b.u32(row), is_by_rows), (b.u32(column), !is_by_rows)] {
            match b.as_constant(count) {
                Some(0) => {}
                _ if is_strided => self.advance(&mut pointer, b.mul(count, stride), unit),
                _ => self.advance(&mut pointer, count, element_bytes),
            }
        }
        pointer
    }

    fn load_tile(&mut self, operation: Operation) -> Result {
        let ([start], rest) = operation.operands.split()?;
        let placement = self.place_tile(operation.ty, start, rest)?;
        let result = self.begin_object(operation.ty);
        for index in 0..self.info(operation.ty).scalars {
            self.read_through(self.element(&placement, index))?;
        }
        self.define_pushed(operation.id, result)
    }

    pub(super) fn store_tile(&mut self, operands: Operands) -> Result {
        let ([start, matrix], rest) = operands.split()?;
        let matrix = self.object(matrix)?;
        let placement = self.place_tile(matrix.ty, start, rest)?;
        (0..self.info(matrix.ty).scalars).try_for_each(|index| {
            let pointer = self.element(&placement, index);
            self.write(pointer, Object { ty: pointer.place.ty, first: matrix.first + index })
        })
    }

    /// Each step adds a column of A, times one element of B, to a column of the sum. The columns' chains overlap.
    fn multiply_tiles(&mut self, operation: Operation) -> Result {
        let (b, math, lanes) = (self.b, self.math(operation), self.subgroup_size as usize);
        let (ids, rest) = operation.operands.split::<3>()?;
        if rest.0.first().is_some_and(|&flags| flags != CooperativeMatrixOperands::NONE_KHR.bits()) {
            return Cause::Unsupported("multiplying cooperative matrices of integers").into();
        }
        let width = self.result_width_of(operation, Number::Float)?;
        let mut operand = |id| -> Result<(Tile, Numbers)> {
            Ok((self.tile(self.type_of(id)?)?, self.floats(id)?.map(|element| math.resize(element, width))))
        };
        let [(left_size, left), (right_size, right), (size, mut sums)] =
            [operand(ids[0])?, operand(ids[1])?, operand(ids[2])?];
        require(
            (left_size.rows, left_size.columns, right_size.columns) == (size.rows, right_size.rows, size.columns),
            MISMATCH,
        )?;
        require(self.tile(operation.ty)? == size, WRONG_RESULT)?;
        let (parts, depth) = (size.rows as usize / lanes, right_size.rows as usize);
        self.spend(depth * sums.len())?;
        for step in 0..depth {
            let added = sums.iter().enumerate().map(|(index, &sum)| {
                let holder = right[(index / parts * depth + step) / lanes];
                let factor = b.emit(Inst::new(Op::Shuffle, width, [holder, b.u32((step % lanes) as u32)]));
                b.fma(left[step * parts + index % parts], factor, sum)
            });
            sums = added.collect();
        }
        self.define(operation, &sums)
    }
}
