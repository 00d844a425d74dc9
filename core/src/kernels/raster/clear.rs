//! Clears a rectangle of one slice. A group takes a row of its blocks.

use core::mem::offset_of;

use super::pixel::{place_in_block, texel};
use super::record::{Record, encoding, set_group_size};
use crate::abi::raster::{BLOCK_SIZE, Call, GROUP_SIZE};
use crate::format::{Aspect, Format};
use crate::ir::{Builder, Op};

pub fn build(b: &Builder, format: Format) {
    set_group_size(b, GROUP_SIZE);
    let (call, encoding, index) = (Record::call(b), encoding(b, &format), b.input(Op::LocalId, 0));
    let mut channels = call.words(offset_of!(Call, channels));
    if format.aspect == Aspect::Stencil {
        channels[0] = b.and(channels[0], 0xff);
    }
    let words = encoding.encode(channels);
    let [left, top, right, bottom] = call.words(offset_of!(Call, rectangle));
    let is_whole = b.eq(b.urem(b.or(b.or(left, top), b.or(right, bottom)), BLOCK_SIZE), 0);
    let row = b.add(b.udiv(top, BLOCK_SIZE), b.input(Op::GroupId, 0));
    let first_block = b.mul(row, call.word(offset_of!(Call, row_blocks)));
    let each_column =
        |body: &dyn Fn(_)| b.count(b.udiv(left, BLOCK_SIZE), b.udiv(b.add(right, BLOCK_SIZE - 1), BLOCK_SIZE), 1, body);
    let store = |column| encoding.store(texel(call.output(), &format, b.add(first_block, column), index), words);
    let store_inside = |column| {
        let [across, down] = place_in_block(b, index);
        let within =
            |block, place, start, end| b.ult(b.sub(b.add(b.mul(block, BLOCK_SIZE), place), start), b.sub(end, start));
        b.when(b.and(within(column, across, left, right), within(row, down, top, bottom)), || store(column));
    };
    b.mostly(is_whole, || each_column(&store), || each_column(&store_inside));
}
