extern crate std;

use std::vec::Vec;

use zerocopy::IntoBytes;

use super::*;
use crate::abi::{DESCRIPTOR_BYTES, MAX_PUSH_CONSTANT_BYTES};

/// Holds at most the vector's first capacity.
impl Storage for Vec<u64> {
    fn grow(&mut self, len: usize) {
        self.resize(len.min(self.capacity()), u64::MAX);
    }
}

fn writer(words: usize) -> Writer<Vec<u64>> {
    Writer::new(Vec::with_capacity(words))
}

fn kernel(group_cost: Cycles) -> BindKernel {
    BindKernel { group_cost: group_cost.0, groups_per_vector: 1, ..zerocopy::FromZeros::new_zeroed() }
}

#[test]
fn tails_of_every_length_come_back() {
    let bytes: Vec<u8> = (0..=255).collect();
    let mut stream = writer(1 << 13);
    (0..=bytes.len()).for_each(|len| stream.push_with_tail(PushConstants { offset: 0 }, &bytes[..len]));
    let tails = Reader::new(stream.words()).map(|command| match command {
        Ok(Command::PushConstants(_, tail)) => tail,
        other => panic!("{other:?}"),
    });
    assert!(tails.eq((0..=bytes.len()).map(|len| &bytes[..len])));
}

#[test]
fn a_stream_cut_short_ends_in_an_error() {
    let mut stream = writer(64);
    stream.push(kernel(Cycles(1)));
    for len in 1..stream.words().len() {
        assert!(matches!(Reader::new(&stream.words()[..len]).collect::<Vec<_>>()[..], [Err(Malformed)]));
    }
}

#[test]
fn constants_past_the_limit_are_neither_written_nor_read() {
    let last = MAX_PUSH_CONSTANT_BYTES as u32 - 4;
    let mut stream = writer(64);
    stream.push_with_tail(PushConstants { offset: last + 1 }, &[0; 4]);
    assert!(stream.words().is_empty());

    stream.push_with_tail(PushConstants { offset: last }, &[0; 4]);
    let mut words = stream.words().to_vec();
    assert!(matches!(Reader::new(&words).next(), Some(Ok(_))));
    words[1..].as_mut_bytes()[0] += 1;
    assert!(matches!(Reader::new(&words).next(), Some(Err(Malformed))));
}

#[test]
fn running_out_is_reported_until_the_stream_is_cleared() {
    let mut stream = writer(1);
    stream.push(Barrier {});
    assert!(stream.finish().is_ok());
    stream.push(Barrier {});
    assert!(stream.finish().is_err());
    stream.clear();
    assert!(stream.finish().is_ok());
}

#[test]
fn cost_follows_the_groups_that_run() {
    let cost = |group_cost, count| {
        let mut stream = writer(64);
        stream.push(kernel(group_cost));
        stream.push(Dispatch { base: [0; 3], count });
        stream.cost()
    };
    let empty = cost(Cycles::UNKNOWN, [5, 0, 7]);
    assert_eq!(cost(Cycles(100), [2, 3, 4]), empty.plus(Cycles(2400)));
    assert_eq!(cost(Cycles::UNKNOWN, [1; 3]), Cycles::UNKNOWN);
}

#[test]
fn a_kernel_is_bound_again_only_when_it_may_have_changed() {
    let [first, second] = [64, 128].map(|code| BindKernel { code, ..kernel(Cycles(1)) });
    let (mut stream, mut secondary) = (writer(256), writer(64));
    secondary.bind_kernel(&second);
    stream.bind_kernel(&first);
    stream.clear();
    [first, first, second, first].iter().for_each(|kernel| stream.bind_kernel(kernel));
    stream.append(&secondary, 0..secondary.words().len());
    stream.bind_kernel(&first);
    let bound = Reader::new(stream.words()).map(|command| match command {
        Ok(Command::BindKernel(kernel, _)) => kernel.code,
        other => panic!("{other:?}"),
    });
    assert_eq!(bound.collect::<Vec<_>>(), [64, 128, 64, 128, 64]);
}

#[test]
fn elements_go_on_in_the_next_binding() {
    let binding = |(number, count)| Binding::new(number, DescriptorKind::Buffer, count);
    let mut bindings: Vec<_> = [(7, 4), (0, 2), (1, 0), (2, 1)].into_iter().filter_map(binding).collect();
    assert_eq!(Binding::lay_out(&mut bindings).total_bytes, 7 * DESCRIPTOR_BYTES);
    let place = |part: Elements| (part.offset / DESCRIPTOR_BYTES as usize, part.count);
    let span = |number, first, count| Binding::span(&bindings, number, first, count).map(place).collect::<Vec<_>>();
    assert_eq!(span(0, 1, 4), [(1, 1), (2, 1), (3, 2)]);
    assert_eq!(span(0, 4, u32::MAX), [(4, 3)]);
    assert_eq!(span(8, 0, 1), []);
    let buffer_at = |(number, element)| Binding::buffer_at(&bindings, number, element);
    assert_eq!([(0, 1), (0, 2), (1, 0)].map(buffer_at), [Some(DESCRIPTOR_BYTES as usize), None, None]);
}
