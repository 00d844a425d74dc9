//! Stippled and smooth lines. Each strip is straight, so a pixel's alpha follows from where it lies along the whole.

use scoria_harness::Gpu;
use scoria_harness::graphics::{State, blend};
use scoria_harness::vk::{self, BlendFactor, LineRasterizationModeEXT as Mode, PrimitiveTopology as Topology};

use super::primitive::{Point, RESTART, nudged};
use super::shapes::Vertex;
use super::trial::{Draw, Trial};
use super::{FLOATS, add_case, needs};
use crate::case::Cases;

const SIZE: [u32; 2] = [224, 172];
/// More than Scoria sets up at once.
const SEGMENTS: usize = 400;
const WIDTH: f64 = 3.0;

pub fn add(cases: &mut Cases) {
    let all = [("rectangular", rectangular as fn(&Gpu)), ("bresenham", bresenham), ("smooth", smooth)];
    add_case(cases, "edges_and_cuts", edges_and_cuts).with_extended_state().scoria_only();
    for (name, body) in all {
        let case = add_case(cases, name, body).needs(vk::EXT_LINE_RASTERIZATION_NAME);
        // Vulkan leaves the coverage of smooth lines to the device.
        (name == "smooth").then(|| case.scoria_only());
        let case = add_case(cases, &format!("{name}::dynamic"), body).with_extended_state();
        (name == "smooth").then(|| case.scoria_only());
    }
}

struct Strip {
    /// At a pixel's centre.
    start: Point,
    direction: Point,
    /// Of each vertex, from the start.
    distances: Vec<f64>,
    factor: u32,
    pattern: Option<u16>,
}

impl Strip {
    /// One each way, on the grid of sixteenths.
    fn both(is_stippled: bool) -> [Self; 2] {
        [([4.5, 5.5], [0.8, 0.6]), ([219.5, 4.5], [-0.8, 0.6])].map(|(start, direction)| {
            let steps = std::iter::successors(Some(0.0), |at| Some(at + f64::from(fastrand::u8(1..=3)) * 5.0 / 16.0));
            let pattern = is_stippled.then(|| fastrand::u16(..) & !0x18 | 0x301);
            Self {
                start,
                direction,
                distances: steps.take(SEGMENTS + 1).collect(),
                factor: fastrand::u32(1..=3),
                pattern,
            }
        })
    }

    fn length(&self) -> f64 {
        self.distances[SEGMENTS]
    }

    fn is_dash(&self, distance: f64) -> bool {
        self.pattern.is_none_or(|pattern| pattern >> (distance as u32 / self.factor % 16) & 1 == 1)
    }

    fn holds(&self, point: Point) -> bool {
        let ([x, y], [across, down]) = ([0, 1].map(|axis| point[axis] - self.start[axis]), self.direction);
        let along = x * across + y * down;
        (0.0..self.length()).contains(&along) && (x * down - y * across).abs() < WIDTH / 2.0 && self.is_dash(along)
    }

    /// Each pixel's alpha. The strip is drawn twice, with a restart between, and each time gives half.
    fn draw(&self, gpu: &Gpu, mode: Mode) -> Vec<f64> {
        let mut state =
            State::default().topology(Topology::LINE_STRIP).blend(blend(BlendFactor::ONE, BlendFactor::ONE));
        let lines = vk::PipelineRasterizationLineStateCreateInfoEXT::default().line_rasterization_mode(mode);
        let lines = lines.stippled_line_enable(self.pattern.is_some()).line_stipple_factor(self.factor);
        state.lines = Some(lines.line_stipple_pattern(self.pattern.unwrap_or_default()));
        (state.raster.line_width, state.assembly.primitive_restart_enable) = (WIDTH as f32, vk::TRUE);
        let place = |distance: &f64| [0, 1].map(|axis| (self.start[axis] + distance * self.direction[axis]) as f32);
        let vertices =
            self.distances.iter().map(|distance| Vertex::at(SIZE, place(distance), 0.5, 1.0).coloured([0.5; 4]));
        let once = 0..=SEGMENTS as u32;
        let indices = Some((once.clone().chain([RESTART]).chain(once).collect(), vk::IndexType::UINT32));
        let draw = Draw { indices, ..Draw::new(state, vertices.collect()) };
        let drawn = Trial { size: SIZE, ..Trial::of(&[FLOATS]) }.draw_on_black(gpu, &[draw]);
        drawn.planes[0].as_chunks::<4>().0.chunks(4).map(|texel| f32::from_le_bytes(texel[3]).into()).collect()
    }
}

fn centres() -> impl Iterator<Item = Point> {
    (0..SIZE[1]).flat_map(|y| (0..SIZE[0]).map(move |x| [x, y].map(|at| f64::from(at) + 0.5)))
}

fn rectangular(gpu: &Gpu) {
    needs!(gpu, lines.stippled_rectangular_lines);
    for strip in Strip::both(true) {
        for (centre, alpha) in centres().zip(strip.draw(gpu, Mode::RECTANGULAR)) {
            let allowed = nudged(centre, 1.0 / 64.0).map(|point| f64::from(strip.holds(point)));
            assert!(allowed.contains(&alpha), "at {centre:?}: {alpha}, not {allowed:?}");
        }
    }
}

/// The pattern counts columns, each of which has as many pixels as the line is wide.
fn bresenham(gpu: &Gpu) {
    needs!(gpu, lines.stippled_bresenham_lines);
    for strip in Strip::both(true) {
        let alphas = strip.draw(gpu, Mode::BRESENHAM);
        for step in 0..(strip.length() * strip.direction[0].abs()) as u32 - 1 {
            let column = (strip.start[0] + f64::from(step) * strip.direction[0].signum()) as usize;
            let sum: f64 = alphas[column..].iter().step_by(SIZE[0] as usize).sum();
            assert_eq!(sum, WIDTH * f64::from(strip.is_dash(step.into())), "in column {column}");
        }
    }
}

/// The pattern runs on around a triangle, and starts at the cut of a line that comes into view.
fn edges_and_cuts(gpu: &Gpu) {
    const PATTERN: u16 = 0x31e7;
    let lines = vk::PipelineRasterizationLineStateCreateInfoEXT::default().line_rasterization_mode(Mode::BRESENHAM);
    let lines = Some(lines.stippled_line_enable(true).line_stipple_factor(1).line_stipple_pattern(PATTERN));
    let mut state = State { lines, ..State::default() };
    state.raster.polygon_mode = vk::PolygonMode::LINE;
    let at = |place| Vertex::at(SIZE, place, 0.5, 1.0).coloured([1.0; 4]);
    let draws = [
        Draw::new(state.clone(), [[2.5, 2.5], [39.5, 2.5], [39.5, 90.5]].map(at).into()),
        Draw::new(state.topology(Topology::LINE_LIST), [[-21.0, 100.5], [70.5, 100.5]].map(at).into()),
    ];
    let drawn = Trial { size: SIZE, ..Trial::default() }.draw_on_black(gpu, &draws);
    let edges = (2..39).map(|x| [x, 2]).chain((2..80).map(|y| [39, y]));
    for (step, [x, y]) in edges.enumerate().chain((0..70).map(|x| [x, 100]).enumerate()) {
        let is_drawn = drawn.planes[0][4 * (y * SIZE[0] + x) as usize] != 0;
        assert_eq!(is_drawn, PATTERN >> (step % 16) & 1 == 1, "at {x}, {y}");
    }
}

/// Alpha is near the area that the line covers.
fn smooth(gpu: &Gpu) {
    const SIDE: u32 = 8;
    for strip in [false, true].into_iter().flat_map(Strip::both) {
        for (centre, alpha) in centres().zip(strip.draw(gpu, Mode::RECTANGULAR_SMOOTH)) {
            let offsets = (0..SIDE * SIDE)
                .map(|at| [at % SIDE, at / SIDE].map(|at| (f64::from(at) + 0.5) / f64::from(SIDE) - 0.5));
            let inside = offsets.filter(|[x, y]| strip.holds([centre[0] + x, centre[1] + y])).count();
            let area = inside as f64 / f64::from(SIDE * SIDE);
            assert!((alpha - area).abs() < 0.2, "at {centre:?}: {alpha}, not {area}");
        }
    }
}
