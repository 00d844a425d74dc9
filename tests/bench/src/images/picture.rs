//! Texels as numbers, and the reference for filtering them.

use std::array::from_fn;

use anyhow::{Result, bail};
use scoria_bench::kernels::grid;

pub type Colour = [f32; 4];

/// What lies beyond the edge of a picture.
#[derive(Clone, Copy)]
pub enum Edge {
    Clamp,
    Repeat,
}

/// Linear colours, row by row.
pub struct Picture {
    pub size: [usize; 2],
    pub texels: Vec<Colour>,
}

pub fn mix(from: Colour, to: Colour, share: f32) -> Colour {
    from_fn(|channel| from[channel] + (to[channel] - from[channel]) * share)
}

impl Picture {
    pub fn from_fn(size: [usize; 2], colour: impl Fn(usize, usize) -> Colour) -> Self {
        Self { size, texels: grid(size, colour) }
    }

    pub fn at(&self, place: [i32; 2], edge: Edge) -> Colour {
        let [x, y] = from_fn(|axis| match edge {
            Edge::Clamp => place[axis].clamp(0, self.size[axis] as i32 - 1) as usize,
            Edge::Repeat => place[axis].rem_euclid(self.size[axis] as i32) as usize,
        });
        self.texels[y * self.size[0] + x]
    }

    pub fn bilinear(&self, uv: [f32; 2], edge: Edge) -> Colour {
        let [u, v] = from_fn(|axis| uv[axis] * self.size[axis] as f32 - 0.5);
        let (x, y) = (u.floor() as i32, v.floor() as i32);
        let row = |y| mix(self.at([x, y], edge), self.at([x + 1, y], edge), u - x as f32);
        mix(row(y), row(y + 1), v - y as f32)
    }

    pub fn resized(&self, size: [usize; 2]) -> Self {
        let centre = |texel: usize, axis: usize| (texel as f32 + 0.5) / size[axis] as f32;
        Self::from_fn(size, |x, y| self.bilinear([centre(x, 0), centre(y, 1)], Edge::Clamp))
    }

    pub fn compare(&self, expected: &Self, tolerance: f32) -> Result<()> {
        let agree = |got: &Colour, want: &Colour| got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance);
        let mut wrong = (0..expected.texels.len()).filter(|&i| !agree(&self.texels[i], &expected.texels[i]));
        if let Some(first) = wrong.next() {
            let (count, x, y) = (1 + wrong.count(), first % self.size[0], first / self.size[0]);
            bail!("{count} wrong texels; ({x}, {y}) is {:?}, not {:?}", self.texels[first], expected.texels[first]);
        }
        Ok(())
    }
}
