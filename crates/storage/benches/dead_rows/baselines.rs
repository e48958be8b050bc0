//! The two designs that the store is measured against.

use plimsoll_base::RowId;

/// Six bytes a row, sorted, allocated to fit: PostgreSQL's up to version 16.
#[derive(Default)]
pub struct Array(Vec<[u8; RowId::LEN]>);

impl Array {
    pub fn add(&mut self, id: RowId) {
        self.0.push(id.to_bytes());
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }

    #[inline]
    pub fn contains(&self, id: RowId) -> bool {
        self.0.binary_search_by_key(&id.to_bits(), |it| RowId::from_bytes(*it).to_bits()).is_ok()
    }
}

/// A radix tree by block number, a byte to a level, as from version 17. A page's slot in the tree
/// holds up to three rows itself, or else leads to a header and a bitmap.
///
/// Every node here has 256 slots, the kind that a table with dead rows in every page gets and the
/// quickest to search. Nothing is added for an allocator's rounding.
pub struct Radix {
    levels: u32,
    nodes: Vec<[u64; 256]>,
    bitmaps: Vec<u64>,
}

const EMBEDDED: u64 = 1;

impl Radix {
    pub fn new(pages: u32) -> Self {
        Self { levels: pages.ilog2() / 8 + 1, nodes: vec![[0; 256]], bitmaps: vec![0] }
    }

    /// `slots` ascend.
    pub fn add(&mut self, block: u32, slots: &[u16]) {
        let mut node = 0;
        for level in (1..self.levels).rev() {
            let place = (block >> (8 * level)) as usize % 256;
            if self.nodes[node][place] == 0 {
                self.nodes[node][place] = self.nodes.len() as u64;
                self.nodes.push([0; 256]);
            }
            node = self.nodes[node][place] as usize;
        }
        self.nodes[node][block as usize % 256] = if slots.len() <= 3 {
            slots.iter().fold(0, |word, &slot| word << 16 | u64::from(slot)) << 16 | EMBEDDED
        } else {
            let (start, words) = (self.bitmaps.len(), usize::from(slots[slots.len() - 1]) / 64 + 1);
            self.bitmaps.push(words as u64);
            self.bitmaps.resize(start + 1 + words, 0);
            for &slot in slots {
                self.bitmaps[start + 1 + usize::from(slot) / 64] |= 1 << (slot % 64);
            }
            (start as u64) << 1
        };
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.nodes) + size_of_val(&*self.bitmaps)
    }

    #[inline]
    pub fn contains(&self, id: RowId) -> bool {
        let mut value = 0;
        for level in (0..self.levels).rev() {
            value = self.nodes[value as usize][(id.block.0 >> (8 * level)) as usize % 256];
            if value == 0 {
                return false;
            }
        }
        if value & EMBEDDED != 0 {
            return [16, 32, 48].iter().any(|shift| (value >> shift) as u16 == id.slot);
        }
        let (start, word) = ((value >> 1) as usize, usize::from(id.slot) / 64);
        word < self.bitmaps[start] as usize
            && self.bitmaps[start + 1 + word] >> (id.slot % 64) & 1 == 1
    }
}
