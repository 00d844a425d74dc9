//! Window systems. Their libraries load at first use, and every connection is the application's own.

mod shared;
pub mod wayland;
pub mod x11;

use core::ops::Range;

pub use shared::SharedPixels;

/// Why a window cannot be used.
#[derive(Clone, Debug)]
pub struct Lost(pub String);

impl<E: std::error::Error> From<E> for Lost {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T = ()> = core::result::Result<T, Lost>;

/// Tells the calling thread, which shows pictures, from those that work.
pub fn name_thread() {
    _ = rustix::thread::set_name(c"scoria present");
}

/// The channels of a pixel, from its lowest bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pixel {
    Bgra8,
    Rgba8,
    Bgr10,
    Rgb10,
    Bgr565,
}

impl Pixel {
    pub fn bytes(self) -> u32 {
        if self == Self::Bgr565 { 2 } else { 4 }
    }
}

/// What a window can show.
pub struct Description {
    /// `None` if the window takes the size of its pictures.
    pub size: Option<[u32; 2]>,
    pub pixels: &'static [Pixel],
    pub can_ignore_alpha: bool,
    pub can_blend: bool,
}

/// A set of pictures that take turns in a window.
#[derive(Clone, Copy)]
pub struct Pictures {
    pub count: usize,
    pub size: [u32; 2],
    pub pixel: Pixel,
    /// By premultiplied alpha.
    pub blends: bool,
    /// Whether each is to be seen for a refresh at least.
    pub is_paced: bool,
}

impl Pictures {
    /// Rows are whole words.
    pub fn row_bytes(&self) -> usize {
        (self.size[0] * self.pixel.bytes()).next_multiple_of(4) as usize
    }

    pub fn bytes(&self) -> usize {
        self.row_bytes() * self.size[1] as usize
    }
}

/// Whether the window has the size of the pictures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    Resized,
}

pub trait Window: Send + Sync {
    fn describe(&self) -> Result<Description>;

    fn open(&self, pictures: Pictures) -> Result<Box<dyn Screen>>;
}

/// Shows one set of pictures. One thread calls [`Self::show`], while another may call the rest.
pub trait Screen: Send + Sync {
    fn needs_pixels(&self) -> bool {
        true
    }

    /// Memory that the server reads in place, one for each picture. Empty if it cannot.
    fn shared(&self) -> &[SharedPixels] {
        &[]
    }

    /// `pixels` are the picture's shared ones, if it has those. Only `rows` differ from the picture before.
    fn show(&self, picture: usize, pixels: &[u8], rows: Range<u32>) -> Result<Fit>;

    fn fit(&self) -> Result<Fit> {
        Ok(Fit::Exact)
    }

    /// The nanoseconds between refreshes, if it is for the caller of [`Self::show`] to keep the pace.
    fn period(&self) -> Option<u64> {
        None
    }

    /// Whether showing also applies the requests that the application has made of the window until then.
    fn commits_requests(&self) -> bool {
        false
    }

    /// Whether the server may still read a picture that has been shown.
    fn holds(&self, _picture: usize) -> bool {
        false
    }

    /// Waits until `deadline` at most for news that changes [`Self::holds`]. May return early.
    fn listen(&self, _deadline: u64) -> Result {
        Ok(())
    }
}
