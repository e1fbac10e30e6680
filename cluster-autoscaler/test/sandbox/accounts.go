package sandbox

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Account is a ServiceAccount.
type Account struct {
	Namespace, Name string
}

// User is the name under which the API server knows the account.
func (a Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// Grant creates the account, in a namespace that exists, with these permissions, and waits
// until the API server honours them.
func (s *Sandbox) Grant(ctx context.Context, account Account, rbac RBAC) error {
	local := metav1.ObjectMeta{Name: account.Name, Namespace: account.Namespace}
	global := metav1.ObjectMeta{Name: "sandbox:" + account.Namespace + ":" + account.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account.Name, Namespace: account.Namespace}}
	roles, create := s.Client.RbacV1(), metav1.CreateOptions{}
	err := errors.Join(
		errorOf(s.Client.CoreV1().ServiceAccounts(account.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: local}, create)),
		errorOf(roles.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: global, Rules: rbac.Cluster}, create)),
		errorOf(roles.Roles(account.Namespace).Create(ctx, &rbacv1.Role{ObjectMeta: local, Rules: rbac.Namespaced}, create)),
		errorOf(roles.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: global, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: global.Name},
		}, create)),
		errorOf(roles.RoleBindings(account.Namespace).Create(ctx, &rbacv1.RoleBinding{
			ObjectMeta: local, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: local.Name},
		}, create)),
	)
	if err != nil {
		return fmt.Errorf("grant permissions to %s: %w", account.User(), err)
	}
	return s.WaitFor(ctx, startTimeout, "the permissions of "+account.User(), func() error {
		return errors.Join(s.checkFirstRule(ctx, account, "", rbac.Cluster), s.checkFirstRule(ctx, account, account.Namespace, rbac.Namespaced))
	})
}

func (s *Sandbox) checkFirstRule(ctx context.Context, account Account, namespace string, rules []rbacv1.PolicyRule) error {
	if len(rules) == 0 {
		return nil
	}
	rule := rules[0]
	attributes := &authorizationv1.ResourceAttributes{Namespace: namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0]}
	if len(rule.ResourceNames) > 0 {
		attributes.Name = rule.ResourceNames[0]
	}
	review, err := s.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: account.User(), ResourceAttributes: attributes},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		err = fmt.Errorf("may not %s %s", attributes.Verb, attributes.Resource)
	}
	return err
}

// KubeconfigFor returns the path of a kubeconfig with a token of an account that exists.
func (s *Sandbox) KubeconfigFor(ctx context.Context, account Account) (string, error) {
	return s.kubeconfigAt(ctx, account, "https://"+s.front.address)
}

func (s *Sandbox) kubeconfigAt(ctx context.Context, account Account, server string) (string, error) {
	const month = 30 * 24 * 60 * 60
	token, err := s.Client.CoreV1().ServiceAccounts(account.Namespace).CreateToken(ctx, account.Name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](month)},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for %s: %w", account.User(), err)
	}
	// A file for each token, so that no running process sees its file rewritten.
	return s.writeKubeconfig(fmt.Sprintf("%s.%s.%d", account.Namespace, account.Name, s.serial.Add(1)), token.Status.Token, server)
}

func errorOf[T any](_ T, err error) error { return err }
