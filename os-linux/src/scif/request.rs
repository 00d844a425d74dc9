//! SCIF's ioctls, as `scif_ioctl.h` has them. These have the same arguments in MPSS 3 and in mainline Linux.

use core::ffi::{CStr, c_void};

use rustix::fd::BorrowedFd;
use rustix::io::Result;
use rustix::ioctl::{IntegerSetter, Ioctl, IoctlOutput, Opcode, ioctl, opcode};

use super::Address;

const GROUP: u8 = b's';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Mpss3,
    /// Linux before 5.10, and MPSS 4.
    Mainline,
}

impl Driver {
    pub fn path(self) -> &'static CStr {
        match self {
            Self::Mpss3 => c"/dev/mic/scif",
            Self::Mainline => c"/dev/scif",
        }
    }

    /// MPSS 3 encodes the size of a pointer to the argument, and mainline that of the argument.
    fn opcode<T>(self, request: Request) -> Opcode {
        match self {
            Self::Mpss3 => opcode::read_write::<u64>(GROUP, request as u8),
            Self::Mainline => opcode::read_write::<T>(GROUP, request as u8),
        }
    }

    /// # Safety
    /// `T` must be the request's argument, and the memory that it names must be fit for what the request does.
    pub unsafe fn call<T>(self, endpoint: BorrowedFd, request: Request, argument: &mut T) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { ioctl(endpoint, Call { opcode: self.opcode::<T>(request), argument }) }
    }
}

#[derive(Clone, Copy)]
pub enum Request {
    Bind = 1,
    Connect = 3,
    Accept = 4,
    Adopt = 5,
    Send = 6,
    Receive = 7,
    Register = 8,
    Unregister = 9,
    ReadFrom = 10,
    WriteTo = 11,
}

const LISTEN: Opcode = opcode::write::<i32>(GROUP, 2);

pub fn listen(endpoint: BorrowedFd, backlog: u16) -> Result<()> {
    // SAFETY: this request takes its argument by value.
    unsafe { ioctl(endpoint, IntegerSetter::<LISTEN>::new_usize(backlog.into())) }
}

struct Call<'a, T> {
    opcode: Opcode,
    argument: &'a mut T,
}

// SAFETY: the kernel reads and rewrites the argument, and gives no other output.
unsafe impl<T> Ioctl for Call<'_, T> {
    type Output = ();

    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.opcode
    }

    fn as_ptr(&mut self) -> *mut c_void {
        core::ptr::from_mut(self.argument).cast()
    }

    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut c_void) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Connect {
    pub own: Address,
    pub peer: Address,
}

#[derive(Default)]
#[repr(C)]
pub struct Accept {
    pub flags: i32,
    pub peer: Address,
    pub cookie: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct Message {
    pub address: u64,
    pub bytes: i32,
    pub flags: i32,
    pub moved: i32,
    pub padding: i32,
}

#[repr(C)]
pub struct Register {
    pub address: u64,
    pub bytes: u64,
    pub offset: u64,
    pub protection: i32,
    pub flags: i32,
    pub chosen_offset: u64,
}

pub const READ_AND_WRITE: i32 = 1 | 2;
pub const FIXED_OFFSET: i32 = 0x10;

#[repr(C)]
pub struct Unregister {
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct Transfer {
    pub local_offset: u64,
    pub bytes: u64,
    pub remote_offset: u64,
    pub address: u64,
    pub flags: i32,
    pub padding: i32,
}

pub const BY_PROCESSOR: i32 = 1;
pub const SYNCHRONOUS: i32 = 4;

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    /// Has the C compiler check each number against the kernel's own header.
    #[test]
    fn numbers_and_layouts_are_the_kernels() {
        let mainline = Driver::Mainline;
        let mut facts = vec![
            ("SCIF_BIND".to_owned(), mainline.opcode::<u64>(Request::Bind) as usize),
            ("SCIF_LISTEN".to_owned(), LISTEN as usize),
            ("SCIF_ACCEPTREG".to_owned(), mainline.opcode::<u64>(Request::Adopt) as usize),
        ];
        macro_rules! check {
            ($($type:ident = $c:ident [$($request:ident = $name:ident),*] { $($field:ident = $member:ident),* })*) => {$(
                $(facts.push((stringify!($name).into(), mainline.opcode::<$type>(Request::$request) as usize));)*
                $(facts.push((
                    format!("__builtin_offsetof(struct {}, {})", stringify!($c), stringify!($member)),
                    offset_of!($type, $field),
                ));)*
            )*};
        }
        check! {
            Address = scif_port_id [] { node = node, port = port }
            Connect = scifioctl_connect [Connect = SCIF_CONNECT] { own = self, peer = peer }
            Accept = scifioctl_accept [Accept = SCIF_ACCEPTREQ] { flags = flags, peer = peer, cookie = endpt }
            Message = scifioctl_msg [Send = SCIF_SEND, Receive = SCIF_RECV] {
                address = msg, bytes = len, flags = flags, moved = out_len
            }
            Register = scifioctl_reg [Register = SCIF_REG] {
                address = addr, bytes = len, offset = offset, protection = prot, flags = flags, chosen_offset = out_offset
            }
            Unregister = scifioctl_unreg [Unregister = SCIF_UNREG] { offset = offset, bytes = len }
            Transfer = scifioctl_copy [ReadFrom = SCIF_READFROM, WriteTo = SCIF_WRITETO] {
                local_offset = loffset, bytes = len, remote_offset = roffset, address = addr, flags = flags
            }
        }
        facts.push(("_IOWR('s', 8, void *)".into(), Driver::Mpss3.opcode::<Register>(Request::Register) as usize));

        let mut compiler =
            Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut source = compiler.stdin.take().unwrap();
        writeln!(source, "#include <linux/ioctl.h>\n#include <linux/scif_ioctl.h>").unwrap();
        for (expression, ours) in facts {
            writeln!(source, "_Static_assert({expression} == {ours}u, \"{expression}\");").unwrap();
        }
        drop(source);
        assert!(compiler.wait().unwrap().success());
    }
}
