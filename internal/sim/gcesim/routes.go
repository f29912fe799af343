package gcesim

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type route struct {
	method string
	handle func(*call) (proto.Message, *refusal)
	// body and result are nil pointers that stand for their types.
	body, result proto.Message
	// params are the query parameters allowed, besides the standard ones.
	params []string
}

// call is a request on its way through the simulator.
type call struct {
	Request
	route         route
	name, child   string // from the path
	query         url.Values
	authorization string
	beta, dated   bool
	body          proto.Message
	maxDistance   int
	mask          mask
	malformed     *refusal
	fault         Fault

	project *project
	region  *region
	zone    *zone
	scope   *scope
	awaited *operation // set by wait, to hold back the reply
}

func (c *Cloud) routeTable() map[string]route {
	type handler = func(*call) (proto.Message, *refusal)
	op, ops := (*computepb.Operation)(nil), (*computepb.OperationList)(nil)
	bulk, template := (*computepb.BulkInsertInstanceResource)(nil), (*computepb.InstanceTemplate)(nil)
	policy, address := (*computepb.ResourcePolicy)(nil), (*computepb.Address)(nil)
	instance := (*computepb.Instance)(nil)
	mig, resize := (*computepb.InstanceGroupManager)(nil), (*computepb.InstanceGroupManagerResizeRequest)(nil)
	get := func(method string, h handler, result proto.Message, params ...string) route {
		return route{method, h, nil, result, params}
	}
	list := func(method string, h handler, result proto.Message, params ...string) route {
		return get(method, h, result, append(params, "filter", "maxResults", "orderBy", "pageToken", "returnPartialSuccess")...)
	}
	write := func(method string, h handler, body proto.Message, params ...string) route {
		return route{method, h, body, op, append(params, "requestId")}
	}
	return map[string]route{
		"GET regions":                        get("regions.get", c.getRegion, (*computepb.Region)(nil)),
		"GET zones/machineTypes/*":           get("machineTypes.get", c.getMachineType, (*computepb.MachineType)(nil)),
		"GET zones/machineTypes":             list("machineTypes.list", c.listMachineTypes, (*computepb.MachineTypeList)(nil)),
		"GET global/instanceTemplates/*":     get("instanceTemplates.get", c.getTemplate, template),
		"GET regions/instanceTemplates/*":    get("regionInstanceTemplates.get", c.getTemplate, template),
		"GET global/networks/*":              get("networks.get", c.getNetwork, (*computepb.Network)(nil)),
		"GET regions/subnetworks/*":          get("subnetworks.get", c.getSubnet, (*computepb.Subnetwork)(nil)),
		"GET regions/subnetworks":            list("subnetworks.list", c.listSubnets, (*computepb.SubnetworkList)(nil)),
		"GET zones/reservations/*":           get("reservations.get", c.getReservation, (*computepb.Reservation)(nil)),
		"POST zones/instances/bulkInsert":    write("instances.bulkInsert", c.bulkInsert, bulk),
		"POST regions/instances/bulkInsert":  write("regionInstances.bulkInsert", c.bulkInsert, bulk),
		"POST zones/instances":               write("instances.insert", c.insertInstance, instance, "sourceInstanceTemplate"),
		"GET zones/instances/*":              get("instances.get", c.getInstance, instance),
		"DELETE zones/instances/*":           write("instances.delete", c.deleteInstance, nil, "noGracefulShutdown"),
		"POST zones/instances/*/setLabels":   write("instances.setLabels", c.setLabels, (*computepb.InstancesSetLabelsRequest)(nil)),
		"GET zones/disks/*":                  get("disks.get", c.getDisk, (*computepb.Disk)(nil)),
		"POST zones/disks/*/setLabels":       write("disks.setLabels", c.setDiskLabels, (*computepb.ZoneSetLabelsRequest)(nil)),
		"GET zones/instances/*/serialPort":   get("instances.getSerialPortOutput", c.getSerialPort, (*computepb.SerialPortOutput)(nil), "port", "start"),
		"GET zones/instances":                list("instances.list", c.listInstances, (*computepb.InstanceList)(nil)),
		"GET aggregated/instances":           list("instances.aggregatedList", c.aggregateInstances, (*computepb.InstanceAggregatedList)(nil), "includeAllScopes"),
		"GET zones/operations/*":             get("zoneOperations.get", c.getOperation, op),
		"GET regions/operations/*":           get("regionOperations.get", c.getOperation, op),
		"POST zones/operations/*/wait":       get("zoneOperations.wait", c.waitOperation, op),
		"POST regions/operations/*/wait":     get("regionOperations.wait", c.waitOperation, op),
		"GET zones/operations":               list("zoneOperations.list", c.listOperations, ops),
		"GET regions/operations":             list("regionOperations.list", c.listOperations, ops),
		"POST regions/addresses":             write("addresses.insert", c.insertAddress, address),
		"GET regions/addresses/*":            get("addresses.get", c.getAddress, address),
		"GET regions/addresses":              list("addresses.list", c.listAddresses, (*computepb.AddressList)(nil)),
		"DELETE regions/addresses/*":         write("addresses.delete", c.deleteAddress, nil),
		"POST regions/addresses/*/setLabels": write("addresses.setLabels", c.setAddressLabels, (*computepb.RegionSetLabelsRequest)(nil)),
		"POST regions/resourcePolicies":      write("resourcePolicies.insert", c.insertPolicy, policy),
		"GET regions/resourcePolicies/*":     get("resourcePolicies.get", c.getPolicy, policy),
		"GET regions/resourcePolicies":       list("resourcePolicies.list", c.listPolicies, (*computepb.ResourcePolicyList)(nil)),
		"DELETE regions/resourcePolicies/*":  write("resourcePolicies.delete", c.deletePolicy, nil),

		"POST regions/instanceTemplates":            write("regionInstanceTemplates.insert", c.insertTemplate, template),
		"GET regions/instanceTemplates":             list("regionInstanceTemplates.list", c.listTemplates, (*computepb.InstanceTemplateList)(nil)),
		"DELETE regions/instanceTemplates/*":        write("regionInstanceTemplates.delete", c.deleteTemplate, nil),
		"POST zones/instances/*/performMaintenance": write("instances.performMaintenance", c.performMaintenance, nil),
		"POST zones/instances/*/reportHostAsFaulty": write("instances.reportHostAsFaulty", c.reportHostAsFaulty, (*computepb.InstancesReportHostAsFaultyRequest)(nil)),

		"POST zones/instanceGroupManagers":                           write("instanceGroupManagers.insert", c.insertMIG, mig),
		"GET zones/instanceGroupManagers/*":                          get("instanceGroupManagers.get", c.getMIG, mig),
		"DELETE zones/instanceGroupManagers/*":                       write("instanceGroupManagers.delete", c.deleteMIG, nil),
		"POST zones/instanceGroupManagers/*/createInstances":         write("instanceGroupManagers.createInstances", c.createInstances, (*computepb.InstanceGroupManagersCreateInstancesRequest)(nil)),
		"POST zones/instanceGroupManagers/*/deleteInstances":         write("instanceGroupManagers.deleteInstances", c.deleteInstances, (*computepb.InstanceGroupManagersDeleteInstancesRequest)(nil)),
		"POST zones/instanceGroupManagers/*/listManagedInstances":    list("instanceGroupManagers.listManagedInstances", c.listManagedInstances, (*computepb.InstanceGroupManagersListManagedInstancesResponse)(nil)),
		"POST zones/instanceGroupManagers/*/resizeRequests":          write("instanceGroupManagerResizeRequests.insert", c.insertResizeRequest, resize),
		"GET zones/instanceGroupManagers/*/resizeRequests/*":         get("instanceGroupManagerResizeRequests.get", c.getResizeRequest, resize),
		"POST zones/instanceGroupManagers/*/resizeRequests/*/cancel": write("instanceGroupManagerResizeRequests.cancel", c.cancelResizeRequest, nil),

		"GET regions/instanceGroupManagers":                         list("regionInstanceGroupManagers.list", c.listRegionalGroups, (*computepb.RegionInstanceGroupManagerList)(nil)),
		"DELETE regions/instanceGroupManagers/*":                    write("regionInstanceGroupManagers.delete", c.deleteRegionalGroup, nil),
		"POST regions/instanceGroupManagers/*/deleteInstances":      write("regionInstanceGroupManagers.deleteInstances", c.deleteRegionalMembers, (*computepb.RegionInstanceGroupManagersDeleteInstancesRequest)(nil)),
		"POST regions/instanceGroupManagers/*/listManagedInstances": list("regionInstanceGroupManagers.listManagedInstances", c.listRegionalMembers, (*computepb.RegionInstanceGroupManagersListInstancesResponse)(nil)),
	}
}

// route reads /compute/VERSION/projects/P/SCOPE[/WHERE][/COLLECTION[/NAME[/VERB]]], where
// a child collection and name may come before the verb.
func (c *Cloud) route(r *http.Request) (*call, *refusal) {
	unknown := func() (*call, *refusal) {
		return nil, refuse(http.StatusNotImplemented, "notImplemented", "The simulator does not serve %s %s", r.Method, r.URL.Path)
	}
	parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if len(parts) < 6 || parts[0] != "compute" || parts[2] != "projects" || slices.Contains(parts, "") {
		return unknown()
	}
	k := &call{query: r.URL.Query(), beta: parts[1] == "beta"}
	k.Project = parts[3]
	rest := parts[5:]
	switch parts[4] {
	case "zones":
		k.Zone, k.Region, rest = rest[0], regionOf(rest[0]), rest[1:]
	case "regions":
		k.Region, rest = rest[0], rest[1:]
	}
	if len(rest) > 1 && rest[1] != "bulkInsert" {
		k.name, k.Names, rest[1] = rest[1], []string{rest[1]}, "*"
	}
	if len(rest) > 3 {
		k.child, rest[3] = rest[3], "*"
	}
	var ok bool
	k.route, ok = c.routes[r.Method+" "+strings.Join(append([]string{parts[4]}, rest...), "/")]
	servedInBeta := k.route.method == "resourcePolicies.insert" || k.route.method == "reservations.get"
	if !ok || (parts[1] != "v1" && (!k.beta || !servedInBeta)) {
		return unknown()
	}
	k.Method, k.Write = k.route.method, slices.Contains(k.route.params, "requestId")
	k.RequestID, k.Filter, k.Fields = k.query.Get("requestId"), k.query.Get("filter"), k.query.Get("fields")
	k.Continues = k.query.Get("pageToken") != ""
	k.authorization = r.Header.Get("Authorization")
	// In memory the SDK's lower-case header keys arrive as they are.
	for key := range r.Header {
		k.dated = k.dated || strings.EqualFold(key, "x-goog-api-version")
	}
	return k, nil
}

// decode checks all that needs no state, and finds the names in the body.
func (k *call) decode(body []byte) *refusal {
	for _, param := range slices.Sorted(maps.Keys(k.query)) {
		standard := slices.Contains([]string{"fields", "alt", "$alt", "prettyPrint", "quotaUser"}, param)
		if !standard && !slices.Contains(k.route.params, param) {
			return refuse(http.StatusBadRequest, "invalidParameter", "Invalid JSON payload received. Unknown name %q: Cannot bind query parameter.", param)
		}
	}
	if k.query.Has("requestId") {
		if id, err := uuid.Parse(k.RequestID); err != nil || id == uuid.Nil || len(k.RequestID) != 36 {
			return invalid("requestId", k.RequestID, "Must be a valid UUID other than zero.")
		}
	}
	var refused *refusal
	if k.mask, refused = parseMask(k.Fields, k.route.result.ProtoReflect().Descriptor()); refused != nil || k.route.body == nil {
		return refused
	}
	if len(body) > maxBodySize {
		return refuse(http.StatusRequestEntityTooLarge, "badRequest", "Request payload size exceeds the limit: %d bytes.", maxBodySize)
	}
	var err error
	if k.beta {
		body, k.maxDistance, err = cutMaxDistance(body)
	}
	k.body = k.route.body.ProtoReflect().New().Interface()
	if err == nil {
		err = protojson.Unmarshal(body, k.body)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "parseError", "Invalid JSON payload received. %v", err)
	}
	switch b := k.body.(type) {
	case *computepb.BulkInsertInstanceResource:
		k.Names = slices.Sorted(maps.Keys(b.GetPerInstanceProperties()))
	case interface{ GetName() string }:
		k.Names = []string{b.GetName()}
	}
	return checkEnums("resource", k.body.ProtoReflect())
}

// checkEnums refuses unknown values in enum fields. computepb types these as
// strings, but declares each one's values in an enum named after the field.
func checkEnums(path string, m protoreflect.Message) *refusal {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if f.IsMap() || !m.Has(f) {
			continue
		}
		var refused *refusal
		name, value := f.JSONName(), m.Get(f)
		switch {
		case f.Message() != nil && f.IsList():
			for j := 0; j < value.List().Len() && refused == nil; j++ {
				refused = checkEnums(path+"."+name, value.List().Get(j).Message())
			}
		case f.Message() != nil:
			refused = checkEnums(path+"."+name, value.Message())
		case f.Kind() == protoreflect.StringKind && !f.IsList():
			enum := m.Descriptor().Enums().ByName(protoreflect.Name(strings.ToUpper(name[:1]) + name[1:]))
			if enum != nil && enum.Values().ByName(protoreflect.Name(value.String())) == nil {
				refused = invalid(path+"."+name, value.String(), "Not a known value.")
			}
		}
		if refused != nil {
			return refused
		}
	}
	return nil
}
