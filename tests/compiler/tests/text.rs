//! The printer, the parser and the validator.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use scoria_compiler_tests::random::Program;
use scoria_compiler_tests::{build, check_text, seeds, with_parsed};
use scoria_core::ir::text::ParseError;
use scoria_core::ir::{Flags, Invalid, Op, Scoping, Type, validate};

const SAMPLE: &str = "\
group_size 8 4 1
shared_bytes 256
table 0000803f
%0 = local b32 16
function 0
  %2 = global_id b32 1
  %3 = buffer b64 b32:0 set=dynamic offset=16
  %4 = block
    %5 = ult bool %2 b32:0x12345678
    if %5 COLD
      arg b32:-1
      jump %4
    end
    %10 = load b32 buffer %3 %2 displacement=-4 stored=b8 READ_ONLY
    %11 = fmul b32 %10 b32:0.1 EXACT
    %12 = atomic b32 shared none %2 %11 combine=umax
    arg %12
    jump %4
  end
  %16 = param b32
  store address %3 b32:undef %16 scale=12
  return
end
";

fn reprinted(text: &str) -> Result<String, ParseError> {
    with_parsed(text, |module, _| module.to_string())
}

/// The words of the text, with values numbered in order of appearance.
fn renumbered(text: &str) -> Vec<String> {
    let mut numbers = HashMap::new();
    let words = text.lines().filter(|line| !line.starts_with(';')).flat_map(str::split_whitespace);
    let rename = |word| {
        let next = numbers.len();
        if str::starts_with(word, '%') { format!("%{}", numbers.entry(word).or_insert(next)) } else { word.to_owned() }
    };
    words.map(rename).collect()
}

#[test]
fn every_field_survives_the_round_trip() {
    assert_eq!(reprinted(SAMPLE).unwrap(), SAMPLE);
}

#[test]
fn random_programs_survive_the_round_trip() {
    for seed in seeds(200) {
        let text = Program::whole(seed).text;
        let again = reprinted(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(renumbered(&again), renumbered(&text), "seed {seed}");
    }
}

#[test]
fn programs_stay_valid_with_statements_left_out() {
    for seed in seeds(100) {
        let mut rng = Rng::with_seed(seed);
        let dropped: BTreeSet<_> = (0..Program::whole(seed).statements).filter(|_| rng.u8(..5) == 0).collect();
        reprinted(&Program::new(seed, &dropped).text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn text_as_people_save_it_means_the_same() {
    let body = SAMPLE.replace("  ", "\t").replace(" = ", "=").replace("%2", "%row").replace(" %3 ", " %3, ");
    let saved = format!("\u{feff}# a heading\r\n\r\n{}// the end", body.replace('\n', " ; a remark\r\n"));
    assert_eq!(reprinted(&saved).unwrap(), SAMPLE);
}

#[test]
fn errors_name_the_line_the_word_and_the_cause() {
    let cases = [
        ("global_id", "globl_id", 6, "globl_id", "not an operation"),
        ("global_id b32 1", "global_id b32 3", 6, "global_id", "axis"),
        ("group_size 8", "group_size 0", 1, "group_size", "empty"),
        ("803f", "803", 3, "0000803", "hexadecimal"),
        ("set=dynamic", "set=255", 7, "buffer", "no such set"),
        ("%2 b32:0x12345678", "%12 b32:1", 9, "%12", "not an earlier value"),
        ("b32:0x12345678", "b32:0x123456789", 9, "b32:0x123456789", "not a value of its type"),
        ("b32:0x12345678", "b64:1", 9, "ult", "wrong type"),
        ("b32:0x12345678", "", 9, "ult", "more operands"),
        ("b32:0x12345678", "%2 %3", 9, "%3", "too many"),
        ("%11 = ", "%10 = ", 15, "%10", "twice"),
        ("arg b32:-1", "arg b8:-1", 18, "jump", "earlier jump"),
        ("      arg b32:-1\n      jump %4\n", "", 11, "end", "no terminator"),
        ("param b32", "param b16", 20, "param", "parameters differ"),
        ("shared none", "push none", 16, "atomic", "read-only"),
        ("  return\n", "  jump %4\n", 22, "%4", "enclosing block"),
        ("  return\n", "  repeat\n", 22, "repeat", "loop"),
        ("  return\n", "  return\n  fence\n", 23, "fence", "follows a terminator"),
        ("  return\n", "  call 5\n  return\n", 22, "call", "no function"),
        ("  return\n", "  call 0\n  return\n", 5, "function", "recursion"),
        ("  return\n", "  arg %2\n  call 0\n  return\n", 23, "call", "differ in number"),
        ("  return\n", "  arg %2\n  return\n", 5, "function", "entry point"),
        ("  return\nend\n", "  return\n", 22, "end of text", "still open"),
        ("  return\nend\n", "  return\nend\nfunction 1\narg %2\nreturn\nend\n", 25, "arg", "not visible"),
        ("  return\nend\n", "  return\nend\nfunction 0\nreturn\nend\n", 24, "function", "earlier function"),
        ("function 0", "function 1", 23, "end of text", "id 0"),
    ];
    for (from, to, at, culprit, cause) in cases {
        let outcome = reprinted(&SAMPLE.replacen(from, to, 1));
        let Err(ParseError::Text { line, word, problem }) = outcome else { panic!("{to:?} gave {outcome:?}") };
        assert!((line, word.as_str()) == (at, culprit) && problem.contains(cause), "{to:?} gave {outcome:?}");
    }
}

#[test]
fn mangled_text_is_refused_or_prints_and_compiles() {
    let (mut refused, mut workspace) = (0, Box::new_uninit_slice(256 << 20));
    for seed in seeds(40) {
        let (text, mut rng) = (Program::whole(seed).text, Rng::with_seed(seed));
        let whole: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
        let mut words = whole.concat();
        words.extend(["true", "false", "none", "void", "b8:undef", "é", "=", "%", ":", "-"]);
        words.extend(Op::ALL.iter().map(|op| op.name()));
        for round in 0..40 {
            let mut lines = whole.clone();
            for _ in 0..rng.u32(1..3) {
                let [at, other] = [(); 2].map(|()| rng.usize(..lines.len()));
                match rng.u32(..4) {
                    0 => drop(lines.remove(at)),
                    1 => lines.swap(at, other),
                    2 => lines.insert(at, lines[other].clone()),
                    _ => *rng.choice(lines[at].iter_mut()).unwrap() = words[rng.usize(..words.len())],
                }
            }
            let mangled = lines.iter().map(|line| line.join(" ") + "\n").collect::<String>();
            match reprinted(&mangled) {
                Ok(printed) => drop(reprinted(&printed).unwrap_or_else(|error| panic!("seed {seed}: {error}"))),
                Err(_) => refused += 1,
            }
            // Compiling for every target takes far longer than parsing.
            if round < 8 {
                check_text(&mangled, &mut workspace).unwrap_or_else(|fault| panic!("seed {seed}: {fault}\n{mangled}"));
            }
        }
    }
    assert!(refused > 0);
}

#[test]
fn only_loose_scoping_allows_a_use_after_the_sequence() {
    let text = SAMPLE.replace("b32:undef %16", "b32:0 %11");
    let verdict = |text: &str| with_parsed(text, |module, arena| validate(module, Scoping::Strict, arena)).unwrap();
    assert_eq!(verdict(SAMPLE), Ok(()));
    assert_eq!(verdict(&text).unwrap_err().to_string(), "%17 (store): an operand is not visible here");
}

#[test]
fn a_block_that_dissolves_with_its_arguments_leaves_a_valid_module() {
    let text =
        "function 0 \n %b = block \n %x = local_index b32 \n arg %x \n jump %b \n end \n param b32 \n return \n end";
    assert_eq!(reprinted(text).unwrap(), "group_size 1 1 1\nfunction 0\n  %2 = local_index b32\n  return\nend\n");
}

#[test]
fn the_validator_catches_what_the_builder_lets_through() {
    let verdict = |arg: Type, param: Type| {
        build(|b, arena| {
            b.begin_function(0);
            let done = b.begin_block();
            b.begin_if(b.eq(b.input(Op::LocalIndex, 0), 0), Flags::empty());
            for _ in 0..2 {
                b.arg(b.constant(arg, 1));
                b.jump(done);
                b.end();
            }
            b.param(param);
            b.ret();
            b.end();
            b.inspect(|module| validate(module, Scoping::Strict, arena))
        })
    };
    assert_eq!(verdict(Type::B16, Type::B16), Ok(()));
    assert!(matches!(verdict(Type::B16, Type::B32), Err(Invalid::Inst { op: Op::Jump, .. })));
}
