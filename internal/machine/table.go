package machine

type migration uint8

const (
	may migration = iota
	never
	always
	notWithItsSSD
)

type quota string

const (
	commonQuota quota = "CPUS"
	ownQuota    quota = "SERIES_CPUS"
)

type facts struct {
	// sockets are the vCPUs above which it has 2, and then 4. They are Cluster Toolkit's, so that its nodes keep their sizes.
	sockets   []int
	oneThread bool // for each core
	migration migration
	quota     quota
	flexStart bool
	// customLike begins the name of the types whose GPUs its custom ones have.
	customLike string

	distances        []int // of the compact policies that it takes; 0 is one without
	gpuSlices, old   bool
	policySizes      [4]int // by distance, where they are not the usual
	workloadDistance int    // the loosest that its flex-start VMs take; 0 if they take no such policy
}

// factsOf is the table. A type has the row of the longest beginning of its name.
func factsOf(prefix string) (f facts, known bool) {
	var (
		two, anyDistance, loose = []int{0}, []int{0, 1, 2, 3}, []int{0, 2, 3}
		noDistance              = []int{0}
	)
	switch prefix {
	case "e2":
		f = facts{quota: commonQuota, old: true, migration: always}
	case "f1", "g1":
		f = facts{quota: commonQuota}
	case "custom": // N1's, though the Toolkit gives it one socket
		f = facts{quota: commonQuota, old: true}
	case "n1":
		f = facts{quota: commonQuota, old: true, sockets: []int{64}}
	case "n2":
		f = facts{quota: ownQuota, distances: noDistance, sockets: []int{31}}
	case "n2d":
		f = facts{quota: ownQuota, distances: noDistance, sockets: []int{64}}
	case "n2d-highmem":
		f = facts{quota: ownQuota, distances: noDistance, sockets: []int{23}}
	case "m1", "m2", "m3":
		f = facts{quota: ownQuota, distances: noDistance, old: true}
	case "t2a", "t2d":
		f = facts{quota: ownQuota, old: true, oneThread: true}
	case "c4a", "n4a":
		f = facts{oneThread: true}

	case "c2":
		f = facts{quota: ownQuota, distances: anyDistance, sockets: []int{30}}
	case "c2d":
		f = facts{quota: ownQuota, distances: anyDistance, sockets: []int{56}}
	case "c3":
		f = facts{quota: ownQuota, distances: anyDistance, sockets: []int{44, 88}}
	case "c3d":
		f = facts{distances: anyDistance, sockets: []int{180}}
	case "c4":
		f = facts{distances: anyDistance, sockets: []int{48, 96}}
	case "c4d":
		f = facts{distances: anyDistance, sockets: []int{192}}
	case "c4n", "m4", "m4n", "z4d":
		f = facts{distances: anyDistance}
	case "z4m":
		f = facts{distances: anyDistance, policySizes: [4]int{1: 16}}
	case "h3":
		f = facts{distances: anyDistance, sockets: two, oneThread: true}
	case "h4d":
		f = facts{distances: anyDistance, sockets: two, oneThread: true, migration: never, flexStart: true, workloadDistance: 3}
	case "z3-highmem-88", "z3-highmem-176": // more than 18 TiB
		f = facts{migration: notWithItsSSD}
	case "z3-highmem-88-standardlssd":

	case "a2", "g4":
		f = facts{distances: anyDistance, migration: never, flexStart: true}
	case "g2":
		f = facts{distances: anyDistance, migration: never, flexStart: true, customLike: "g2-standard"}
	case "a3":
		f = facts{distances: loose, sockets: two, migration: never, flexStart: true, policySizes: [4]int{2: 256}}
	case "a3-edgegpu":
		f = facts{distances: anyDistance, sockets: two, migration: never, flexStart: true, policySizes: [4]int{2: 256}}
	case "a3-ultragpu":
		f = facts{distances: []int{0, 2}, sockets: two, migration: never, flexStart: true, policySizes: [4]int{2: 256}, workloadDistance: 2}
	case "a4":
		f = facts{distances: loose, sockets: two, migration: never, flexStart: true, workloadDistance: 3}
	case "a4x":
		f = facts{gpuSlices: true, sockets: two, oneThread: true, migration: never}
	case "ct5p", "ct6e", "tpu7x":
		f = facts{migration: never, flexStart: true}
	default:
		return f, false
	}
	return f, true
}
