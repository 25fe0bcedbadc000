//! A set of paths with a bound on its leaves. Past the bound, paths lose their last segments.

use std::collections::BTreeMap;

use fresnel_proto::pipeline::{BoundedTrie, BoundedTrieNode};

/// Protobuf parsers stop at 100 nested messages, and each level of a trie is two.
const MAX_DEPTH: usize = 45;

#[derive(Debug, Clone, PartialEq)]
pub struct Trie {
    bound: usize,
    /// Absent while there is no path at all.
    root: Option<Node>,
}

#[derive(Debug, Clone, PartialEq)]
struct Node {
    /// It stands for paths that went on from here.
    truncated: bool,
    children: BTreeMap<String, Node>,
    leaves: usize,
}

impl Node {
    fn new(truncated: bool, children: BTreeMap<String, Node>) -> Self {
        let leaves: usize = children.values().map(|child| child.leaves).sum();
        Self {
            truncated,
            children,
            leaves: leaves.max(1),
        }
    }

    fn merge(self, other: Self) -> Self {
        if self.truncated || other.truncated {
            return Self::new(true, BTreeMap::new());
        }
        let mut children = self.children;
        for (segment, theirs) in other.children {
            let merged = match children.remove(&segment) {
                Some(ours) => ours.merge(theirs),
                None => theirs,
            };
            children.insert(segment, merged);
        }
        Self::new(false, children)
    }

    /// Folds one fork into a leaf, in the bushiest branch. Returns how many leaves that saved.
    fn fold(&mut self) -> usize {
        let bushiest = self.children.values_mut().max_by_key(|child| child.leaves);
        let saved = match bushiest.filter(|child| child.leaves > 1) {
            Some(child) => child.fold(),
            None => {
                self.truncated = true;
                self.children.clear();
                self.leaves - 1
            }
        };
        self.leaves -= saved;
        saved
    }

    fn list(&self, path: &mut Vec<String>, paths: &mut Vec<(Vec<String>, bool)>) {
        if self.children.is_empty() {
            paths.push((path.clone(), self.truncated));
        }
        for (segment, child) in &self.children {
            path.push(segment.clone());
            child.list(path, paths);
            path.pop();
        }
    }
}

impl Trie {
    pub(crate) fn merge(&mut self, other: Self) {
        let Some(theirs) = other.root else {
            return;
        };
        let (mut root, bound) = match self.root.take() {
            Some(ours) => (ours.merge(theirs), self.bound.min(other.bound)),
            None => (theirs, other.bound),
        };
        while root.leaves > bound {
            root.fold();
        }
        (self.root, self.bound) = (Some(root), bound);
    }

    /// Each path, and whether it has been cut short.
    pub fn paths(&self) -> Vec<(Vec<String>, bool)> {
        let mut paths = Vec::new();
        if let Some(root) = &self.root {
            root.list(&mut Vec::new(), &mut paths);
        }
        paths
    }
}

impl From<BoundedTrieNode> for Node {
    fn from(node: BoundedTrieNode) -> Self {
        let children = node.children.into_iter().map(|(k, v)| (k, v.into()));
        Self::new(node.truncated, children.collect())
    }
}

impl From<&Node> for BoundedTrieNode {
    fn from(node: &Node) -> Self {
        let children = node.children.iter().map(|(k, v)| (k.clone(), v.into()));
        Self {
            truncated: node.truncated,
            children: children.collect(),
        }
    }
}

impl From<BoundedTrie> for Trie {
    fn from(trie: BoundedTrie) -> Self {
        let leaf = Node::new(trie.singleton.len() > MAX_DEPTH, BTreeMap::new());
        let segments = trie.singleton.into_iter().take(MAX_DEPTH).rev();
        let path = segments.fold(leaf, |node, name| Node::new(false, [(name, node)].into()));
        let root = trie.root.map_or(path, Node::from);
        Self {
            bound: trie.bound.max(1) as usize,
            root: Some(root).filter(|root| root.truncated || !root.children.is_empty()),
        }
    }
}

impl From<&Trie> for BoundedTrie {
    fn from(trie: &Trie) -> Self {
        Self {
            bound: trie.bound as i32,
            root: trie.root.as_ref().map(Into::into),
            singleton: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trie(bound: i32, paths: &[&str]) -> Vec<String> {
        let single = |path: &str| BoundedTrie {
            bound,
            root: None,
            singleton: path.split_terminator('/').map(str::to_owned).collect(),
        };
        let mut total = Trie::from(single(""));
        paths.iter().for_each(|p| total.merge(single(p).into()));
        let show = |(path, cut): (Vec<String>, bool)| path.join("/") + if cut { "/*" } else { "" };
        total.paths().into_iter().map(show).collect()
    }

    #[test]
    fn the_bushiest_branch_is_folded_first_and_stays_folded() {
        assert_eq!(trie(3, &["a/1", "a/2", "b/1"]), ["a/1", "a/2", "b/1"]);
        assert_eq!(
            trie(3, &["a/1", "a/2", "b/1", "a/3", "a/4"]),
            ["a/*", "b/1"]
        );
    }
}
